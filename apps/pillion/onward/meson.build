pillion_command_sources += files('editing.c', 'obstacles.c', 'scrub.c', 'spread.c', 'vlans.c')

# What judges facts alone, so that a unit test can describe NICs that it does not have.
onward_judges = files('obstacles.c')
