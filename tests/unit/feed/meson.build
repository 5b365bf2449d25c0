test(
  'feed',
  executable(
    'feed-test',
    'feed_test.c',
    dependencies: [feed_dep, cmocka],
  ),
  suite: 'unit',
)
