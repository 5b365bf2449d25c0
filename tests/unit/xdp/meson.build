test(
  'xdp-explain',
  executable('explain-test', 'explain_test.c', dependencies: [xdp_dep, cmocka]),
  suite: 'unit',
)
test(
  'xdp-quiet',
  executable('quiet-test', 'quiet_test.c', dependencies: [xdp_dep, cmocka]),
  suite: 'unit',
)

executable('pipeline-shell', 'pipeline_shell.c', dependencies: xdp_dep)
executable('cookie-oracle', 'cookie_oracle.c', dependencies: core_dep)

custom_target(
  input: 'bystander.bpf.c',
  output: 'bystander.bpf.o',
  command: [clang, bpf_flags, '-c', '@INPUT@', '-o', '@OUTPUT@'],
  build_by_default: true,
)

test(
  'ntuple',
  executable(
    'ntuple-test',
    'ntuple_test.c',
    'model_nic.c',
    link_with: runtime_library,
    include_directories: internal_headers,
    dependencies: [libmnl, cmocka],
  ),
  suite: 'unit',
)

shared_module('model-nic', 'model_nic.c')
