test(
  'xdp-explain',
  executable('explain-test', 'explain_test.c', dependencies: [xdp_dep, cmocka]),
  suite: 'unit',
)

executable('pipeline-shell', 'pipeline_shell.c', dependencies: xdp_dep)

custom_target(
  input: 'bystander.bpf.c',
  output: 'bystander.bpf.o',
  command: [clang, bpf_flags, '-c', '@INPUT@', '-o', '@OUTPUT@'],
  build_by_default: true,
)
