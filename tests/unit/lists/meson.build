test(
  'lists',
  executable('lists-test', 'lists_test.c', dependencies: [guard_dep, cmocka]),
  suite: 'unit',
)

executable('lists-shell', 'lists_shell.c', dependencies: guard_dep)
executable('blocker', 'blocker.c', dependencies: pillion_shared)
