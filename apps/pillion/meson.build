# Unlike the other programs, it also sees the library's own headers.
pillion_command_sources = files(
  'conns.c',
  'exposition.c',
  'flow_text.c',
  'glossary.c',
  'inquiry.c',
  'interface.c',
  'main.c',
  'metrics.c',
  'rates.c',
  'selection.c',
  'snapshot.c',
  'stats.c',
  'status.c',
  'subcommand.c',
  'summary.c',
  'text.c',
)
pillion_command_dependencies = [app_common_dep, control_dep, xdp_dep, dependency('jansson')]
subdir('capture')
subdir('doctor')

pillion_command = executable(
  'pillion',
  pillion_command_sources,
  dependencies: pillion_command_dependencies,
  install: true,
)
