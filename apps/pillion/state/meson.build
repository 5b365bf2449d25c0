pillion_command_sources += files('read.c', 'reader.c', 'restore.c', 'save.c', 'state.c', 'write.c')
