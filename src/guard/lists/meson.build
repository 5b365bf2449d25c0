guard_sources += files()
