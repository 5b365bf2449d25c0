pillion_command_sources += files('bench.c', 'hazards.c', 'measure.c', 'programs.c', 'sent.c', 'table.c')
pillion_command_sources += skeleton_of['bench']
