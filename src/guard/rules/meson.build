guard_sources += files('entry.c', 'rules.c')
