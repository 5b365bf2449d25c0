pillion_command_sources += files(
  'capture.c',
  'expression.c',
  'line.c',
  'output.c',
  'pcapng.c',
  'session.c',
  'source.c',
)
pillion_command_dependencies += dependency('libpcap')
