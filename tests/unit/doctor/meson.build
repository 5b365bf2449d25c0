test(
  'doctor-judges',
  executable(
    'judges-test',
    'judges_test.c',
    doctor_judges,
    c_args: without_lto,
    link_args: without_lto,
    dependencies: [cmocka, pillion_command_dependencies],
  ),
  suite: 'unit',
)
