pillion_command_sources += files('attach.c', 'commands.c', 'detach.c', 'suitability.c')
