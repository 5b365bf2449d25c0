host_sources = files(
  'device.c',
  'ephemeral.c',
  'ethtool.c',
  'netlink.c',
  'paths.c',
  'port.c',
  'route.c',
  'spans.c',
)
