pillion_command_sources += files('attach.c', 'detach.c')
