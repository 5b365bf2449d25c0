subdir('capture')
subdir('control')
subdir('xdp')
subdir('io')
subdir('host')
subdir('runtime')

fat_objects = get_option('b_lto') and cc.get_id() == 'gcc'

# The simulator and the real stack link these same objects.
core_library = static_library(
  'pillion-core',
  'wire/checksum.c',
  'wire/hash.c',
  'wire/icmp.c',
  'wire/parse.c',
  'wire/write.c',
  'tcp/acknowledge.c',
  'tcp/arena.c',
  'tcp/buffer.c',
  'tcp/close.c',
  'tcp/congestion.c',
  'tcp/connection.c',
  'tcp/cookie.c',
  'tcp/cubic.c',
  'tcp/emit.c',
  'tcp/flight.c',
  'tcp/flight_index.c',
  'tcp/half_open.c',
  'tcp/icmp.c',
  'tcp/input.c',
  'tcp/listener.c',
  'tcp/loss.c',
  'tcp/newreno.c',
  'tcp/orphan.c',
  'tcp/out_of_order.c',
  'tcp/output.c',
  'tcp/path_mtu.c',
  'tcp/reassembly.c',
  'tcp/receive.c',
  'tcp/recovery.c',
  'tcp/reply.c',
  'tcp/sack.c',
  'tcp/sack_report.c',
  'tcp/send.c',
  'tcp/stack.c',
  'tcp/status.c',
  'tcp/survey.c',
  'tcp/sweep.c',
  'tcp/syn_sent.c',
  'tcp/table.c',
  'tcp/time_wait.c',
  'tcp/timeouts.c',
  'tcp/wheel.c',
  # Lets the many small test programs link without optimising the core again each time.
  c_args: fat_objects ? ['-ffat-lto-objects'] : [],
  gnu_symbol_visibility: 'hidden',
  pic: true,
)
core_dep = declare_dependency(link_with: core_library, include_directories: internal_headers)
subdir('guard')

# Of libxdp, only the inline ring helpers are used.
runtime_dependencies = [
  control_dep,
  xdp_dep,
  libxdp.partial_dependency(compile_args: true),
  libmnl,
  threads,
]
runtime_library = static_library(
  'pillion-runtime',
  capture_sources,
  io_sources,
  host_sources,
  runtime_sources,
  include_directories: public_headers,
  dependencies: [core_dep, runtime_dependencies],
  gnu_symbol_visibility: 'hidden',
  pic: true,
)

# For our own programs, which see the public header alone.
pillion_static = declare_dependency(
  link_with: runtime_library,
  include_directories: public_headers,
  dependencies: threads,
)

libpillion = shared_library(
  'pillion',
  link_whole: runtime_library,
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'pillion.map',
  link_depends: 'pillion.map',
  version: meson.project_version(),
  install: true,
)
pillion_shared = declare_dependency(link_with: libpillion, include_directories: public_headers)

install_headers('../include/pillion.h', '../include/pillion_stage.h')
import('pkgconfig').generate(
  name: 'pillion',
  description: 'TCP in user space over AF_XDP',
  # The run path lets a program find the library under any prefix.
  libraries: ['-L${libdir}', '-Wl,-rpath,${libdir}', '-lpillion'],
)

subdir('compat')
