command_directory = meson.project_source_root() / 'apps/pillion'

foreach subject, sources : {
  'settings': [],
  'obstacles': ['onward/obstacles.c', 'doctor/findings.c', 'text.c'],
}
  program_sources = [subject + '_test.c']
  foreach source : sources
    program_sources += command_directory / source
  endforeach
  test(
    'onward-' + subject,
    executable(
      'onward-' + subject + '-test',
      program_sources,
      dependencies: [cmocka, pillion_command_dependencies],
    ),
    suite: 'unit',
  )
endforeach
