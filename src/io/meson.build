io_sources = files(
  'budget.c',
  'packet.c',
  'xsk_figures.c',
  'xsk_memory.c',
  'xsk_open.c',
  'xsk_rings.c',
  'xsk_slots.c',
)
