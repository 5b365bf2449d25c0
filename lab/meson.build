python = import('python').find_installation(pure: true)

install_subdir(
  'pillion_lab',
  install_dir: python.get_install_dir(),
  exclude_directories: [
    '__pycache__',
    'experiments/__pycache__',
    'gate/__pycache__',
    'hardware/__pycache__',
    'plugin/__pycache__',
    'remote/__pycache__',
    'traffic/__pycache__',
    'vm/__pycache__',
  ],
  install_tag: 'python-runtime',
)

# pip writes a command of its own, so the wheel leaves this tag out.
configure_file(
  input: 'pillion-lab.in',
  output: 'pillion-lab',
  configuration: {
    'PYTHON': python.full_path(),
    'BINDIR': get_option('prefix') / get_option('bindir'),
    'PACKAGES': get_option('prefix') / python.get_install_dir(),
  },
  install_dir: get_option('bindir'),
  install_mode: 'rwxr-xr-x',
  install_tag: 'launcher',
)
