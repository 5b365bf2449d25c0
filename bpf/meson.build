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

# The marks keep clang-tidy out of generated code, where it cannot see that libbpf frees memory.
write_skeleton = 'echo // NOLINTBEGIN && "$0" gen skeleton "$1" name "$2" && echo // NOLINTEND'

skeleton_of = {}
foreach stem, skeleton_name : {
  'pipeline': 'pillion_bpf',
  'catcher': 'catcher_bpf',
  'dispatcher2': 'dispatcher2_bpf',
  'dispatcher3': 'dispatcher3_bpf',
  'bench': 'bench_bpf',
}
  compiled = custom_target(
    input: stem + '.bpf.c',
    output: stem + '.debug.o',
    depfile: stem + '.debug.d',
    command: [clang, bpf_flags, '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
  )
  # Linking keeps the BTF and leaves the DWARF behind.
  linked = custom_target(
    input: compiled,
    output: stem + '.bpf.o',
    command: [bpftool, 'gen', 'object', '@OUTPUT@', '@INPUT@'],
  )
  skeleton = custom_target(
    input: linked,
    output: stem + '.skel.h',
    command: ['sh', '-c', write_skeleton, bpftool, '@INPUT@', skeleton_name],
    capture: true,
  )
  skeleton_of += {stem: skeleton}
endforeach

# Those of the library. The command alone has bench's.
bpf_skeletons = [
  skeleton_of['pipeline'],
  skeleton_of['catcher'],
  skeleton_of['dispatcher2'],
  skeleton_of['dispatcher3'],
]
