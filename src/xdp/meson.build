xdp_library = static_library(
  'pillion-xdp',
  'explain.c',
  'occupant.c',
  'pipeline.c',
  'program.c',
  'quiet.c',
  pipeline_skeleton,
  include_directories: internal_headers,
  dependencies: [libbpf, threads],
  gnu_symbol_visibility: 'hidden',
  pic: true,
)

xdp_dep = declare_dependency(
  link_with: xdp_library,
  include_directories: internal_headers,
  dependencies: [libbpf, threads],
)
