control_sources = files(
  'access.c',
  'client.c',
  'message.c',
  'name.c',
  'server.c',
)

# The transport alone. It knows nothing of the stack.
control_library = static_library(
  'pillion-control',
  control_sources,
  include_directories: internal_headers,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)
control_dep = declare_dependency(
  link_with: control_library,
  include_directories: internal_headers,
  dependencies: threads,
)
