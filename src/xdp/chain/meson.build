chain_sources = files(
  'chain.c',
  'dispatcher.c',
  'explain.c',
  'extension.c',
  'leftover.c',
  'registry.c',
)
