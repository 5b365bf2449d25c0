test(
  'host-stacking',
  executable(
    'stacking-test',
    'stacking_test.c',
    '../../../src/host/netlink.c',
    '../../../src/host/stacking.c',
    include_directories: internal_headers,
    dependencies: [libmnl, cmocka],
  ),
  suite: 'unit',
)
