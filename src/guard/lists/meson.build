guard_sources += files('change.c', 'index.c', 'items.c', 'lists.c', 'query.c', 'store.c')
