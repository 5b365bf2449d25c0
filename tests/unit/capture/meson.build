foreach name : ['filter', 'tap']
  test(
    'capture-' + name,
    executable(
      name + '-test',
      name + '_test.c',
      capture_sources,
      c_args: without_lto,
      link_args: without_lto,
      include_directories: internal_headers,
      dependencies: [cmocka, dependency('libpcap')],
    ),
    suite: 'unit',
  )
endforeach
