pillion_command_sources += files('read.c', 'restore.c', 'save.c', 'state.c', 'write.c')
