# Unlike the other programs, it also sees the library's own headers.
pillion_command_sources = files(
  'census.c',
  'conns.c',
  'exposition.c',
  'flow_text.c',
  'glossary.c',
  'inquiry.c',
  'interface.c',
  'main.c',
  'metrics.c',
  'pipelines.c',
  'rates.c',
  'selection.c',
  'snapshot.c',
  'stats.c',
  'status.c',
  'subcommand.c',
  'summary.c',
  'target.c',
  'text.c',
  'whole_file.c',
)
pillion_command_dependencies = [app_common_dep, control_dep, guard_dep, dependency('jansson')]
subdir('attach')
subdir('bench')
subdir('block')
subdir('capture')
subdir('doctor')
subdir('onward')
subdir('rule')
subdir('stage')
subdir('state')

pillion_command = executable(
  'pillion',
  pillion_command_sources,
  dependencies: pillion_command_dependencies,
  install: true,
)
