executable(
  'worker-test',
  'burst.c',
  'main.c',
  'restart.c',
  'sleep.c',
  'threads.c',
  dependencies: [pillion_shared, threads],
)
