pillion_command_sources += files()
