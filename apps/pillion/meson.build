# Unlike the other programs, it also sees the library's own headers.
pillion_command_sources = files(
  'interface.c',
  'main.c',
  'status.c',
  'subcommand.c',
)
pillion_command_dependencies = [app_common_dep, control_dep, xdp_dep, dependency('jansson')]
subdir('capture')

executable(
  'pillion',
  pillion_command_sources,
  dependencies: pillion_command_dependencies,
  install: true,
)
