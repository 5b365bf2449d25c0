guard_sources += files('cpus.c', 'maps.c', 'scrub.c', 'scrub_text.c', 'spread.c', 'spread_text.c', 'words.c')
