# The tag keeps them out of the wheel. In a unit, % starts a specifier.
foreach unit : ['pillion-guard@.service', 'pillion-httpd@.service']
  configure_file(
    input: unit + '.in',
    output: unit,
    configuration: {'BINDIR': (get_option('prefix') / get_option('bindir')).replace('%', '%%')},
    install_dir: 'lib/systemd/system',
    install_tag: 'systemd',
  )
endforeach
