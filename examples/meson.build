executable('echo', 'echo.c', dependencies: pillion_shared)

executable('shed', 'shed.c', dependencies: [pillion_shared, libbpf])
custom_target(
  input: 'shed.bpf.c',
  output: 'shed.bpf.o',
  depend_files: ['shed.h', '../include/pillion_stage.h'],
  command: [clang, bpf_flags, '-I@SOURCE_ROOT@/include', '-c', '@INPUT@', '-o', '@OUTPUT@'],
  build_by_default: true,
)
