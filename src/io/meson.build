io_sources = files(
  'packet.c',
  'xsk_open.c',
  'xsk_rings.c',
)
