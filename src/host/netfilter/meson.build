host_sources += files(
  '../netfilter.c',
  'expressions.c',
  'extensions.c',
  'iptables.c',
  'loads.c',
  'nftables.c',
  'tc.c',
  'walk.c',
)
