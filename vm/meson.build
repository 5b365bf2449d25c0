install_data(
  'guests.toml',
  'init',
  install_dir: python.get_install_dir() / 'pillion_lab/vm/data',
  install_tag: 'python-runtime',
)
