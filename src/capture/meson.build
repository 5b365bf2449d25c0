capture_sources = files('filter.c', 'tap.c')
