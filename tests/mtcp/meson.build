executable(
  'mtcp-cases',
  'cases/blocking.c',
  'cases/epoll.c',
  'cases/fixture.c',
  'cases/main.c',
  'cases/pipes.c',
  'cases/programs.c',
  'cases/signals.c',
  'cases/sockets.c',
  'cases/timeouts.c',
  '../netns/api/rig.c',
  dependencies: [mtcp_shared, pillion_shared, cmocka],
)

executable('mtcp-echo', 'echo.c', dependencies: mtcp_shared)

executable(
  'mtcp-show-configuration',
  'show_configuration.c',
  include_directories: [internal_headers, public_headers, mtcp_headers],
  objects: compat_library.extract_objects(
    'interfaces.c',
    'lines.c',
    'notice.c',
    'settings.c',
    'tables.c',
  ),
  dependencies: pillion_shared,
)
