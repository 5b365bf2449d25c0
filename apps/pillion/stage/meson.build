pillion_command_sources += files('describe.c', 'stage.c')
