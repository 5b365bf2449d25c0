pillion_command_sources += files('lines.c', 'lockout.c', 'prefix_text.c')
