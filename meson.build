project(
  'pillion',
  'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.0.0',
  default_options: ['c_std=gnu17', 'warning_level=2', 'optimization=2', 'debug=true'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DPILLION_VERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments(
    '-Wshadow',
    '-Wstrict-prototypes',
    '-Wmissing-prototypes',
    '-Wformat=2',
    '-Wvla',
  ),
  language: 'c',
)

threads = dependency('threads')
libbpf = dependency('libbpf', version: '>=1.1')
libxdp = dependency('libxdp', version: '>=1.3')
libmnl = dependency('libmnl')
cmocka = dependency('cmocka', required: get_option('tests'))

public_headers = include_directories('include')
internal_headers = include_directories('src', 'bpf')

subdir('bpf')
subdir('src')
subdir('apps')
subdir('examples')
subdir('traffic')
subdir('lab')
if cmocka.found()
  subdir('tests')
endif
