pillion_command_sources += files(
  'bench.c',
  'hazards.c',
  'measure.c',
  'programs.c',
  'run.c',
  'sample.c',
  'sent.c',
  'table.c',
)
pillion_command_sources += skeleton_of['bench']
