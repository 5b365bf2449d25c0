clang = find_program('clang')
bpftool = find_program('bpftool', dirs: ['/usr/sbin', '/sbin'])

bpf_flags = ['-target', 'bpf', '-mcpu=v3', '-std=gnu17', '-O2', '-g', '-fno-jump-tables']
bpf_flags += ['-Wall', '-Wextra', '-Wshadow']
if get_option('werror')
  bpf_flags += '-Werror'
endif

# The BPF target knows no multiarch directory, so ask the host's compiler where asm/ is.
fs = import('fs')
host_search = run_command(cc.cmd_array(), '-E', '-v', '-xc', '/dev/null', check: true)
foreach line : host_search.stderr().split('\n')
  if line.startswith(' /') and fs.is_file(line.strip() / 'asm/types.h')
    bpf_flags += ['-idirafter', line.strip()]
  endif
endforeach
bpf_flags += ['-idirafter', libbpf.get_variable('includedir')]

pipeline_compiled = custom_target(
  input: 'pipeline.bpf.c',
  output: 'pipeline.debug.o',
  depfile: 'pipeline.debug.d',
  command: [clang, bpf_flags, '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
)

# Linking keeps the BTF and leaves the DWARF behind.
pipeline_object = custom_target(
  input: pipeline_compiled,
  output: 'pipeline.bpf.o',
  command: [bpftool, 'gen', 'object', '@OUTPUT@', '@INPUT@'],
)

# The marks keep clang-tidy out of generated code, where it cannot see that libbpf frees memory.
write_skeleton = 'echo // NOLINTBEGIN && "$0" gen skeleton "$1" name pillion_bpf && echo // NOLINTEND'
pipeline_skeleton = custom_target(
  input: pipeline_object,
  output: 'pipeline.skel.h',
  command: ['sh', '-c', write_skeleton, bpftool, '@INPUT@'],
  capture: true,
)

catcher_compiled = custom_target(
  input: 'catcher.bpf.c',
  output: 'catcher.debug.o',
  depfile: 'catcher.debug.d',
  command: [clang, bpf_flags, '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
)
catcher_object = custom_target(
  input: catcher_compiled,
  output: 'catcher.bpf.o',
  command: [bpftool, 'gen', 'object', '@OUTPUT@', '@INPUT@'],
)
catcher_skeleton = custom_target(
  input: catcher_object,
  output: 'catcher.skel.h',
  command: ['sh', '-c', write_skeleton.replace('pillion_bpf', 'catcher_bpf'), bpftool, '@INPUT@'],
  capture: true,
)
