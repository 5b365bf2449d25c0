test(
  'doctor-judges',
  executable(
    'judges-test',
    'judges_test.c',
    objects: pillion_command.extract_objects(
      doctor_judges,
      ['glossary.c', 'inquiry.c', 'interface.c', 'pipelines.c', 'selection.c'],
      ['snapshot.c', 'text.c'],
    ),
    dependencies: [cmocka, pillion_command_dependencies],
  ),
  suite: 'unit',
)
