test(
  'network',
  executable(
    'network-test',
    'application.c',
    'clock.c',
    'host.c',
    'link.c',
    'network_test.c',
    'observe.c',
    'plan.c',
    'verdict.c',
    'world.c',
    dependencies: sim_dep,
  ),
  suite: 'sim',
  timeout: 600,
)
