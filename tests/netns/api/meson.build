executable(
  'api-test',
  'events.c',
  'lifetime.c',
  'listeners.c',
  'main.c',
  'outgoing.c',
  'rig.c',
  'streams.c',
  dependencies: [pillion_shared, cmocka, threads],
)
