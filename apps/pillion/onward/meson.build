pillion_command_sources += files('editing.c', 'obstacles.c', 'scrub.c', 'spread.c', 'vlans.c')
