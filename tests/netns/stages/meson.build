foreach output, defines : {'probe.bpf.o': [], 'changed_probe.bpf.o': ['-DNOTES=5']}
  custom_target(
    input: 'probe.bpf.c',
    output: output,
    depend_files: '../../../include/pillion_stage.h',
    command: [clang, bpf_flags, defines, '-I@SOURCE_ROOT@/include', '-c', '@INPUT@', '-o', '@OUTPUT@'],
    build_by_default: true,
  )
endforeach

executable('stager', 'stager.c', dependencies: [pillion_shared, libbpf])
