test(
  'feed',
  executable(
    'feed-test',
    'feed_test.c',
    c_args: without_lto,
    link_args: without_lto,
    dependencies: [feed_dep, cmocka],
  ),
  suite: 'unit',
)
