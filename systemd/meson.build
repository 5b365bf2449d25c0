# The tag keeps it out of the wheel. In a unit, % starts a specifier.
configure_file(
  input: 'pillion-httpd@.service.in',
  output: 'pillion-httpd@.service',
  configuration: {'BINDIR': (get_option('prefix') / get_option('bindir')).replace('%', '%%')},
  install_dir: 'lib/systemd/system',
  install_tag: 'systemd',
)
