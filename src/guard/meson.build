# Edits the maps of the optional stages. It is the command's, and no part of libpillion.
guard_sources = files('edition.c', 'plan.c')
foreach stage : ['lists', 'rules', 'onward']
  subdir(stage)
endforeach

guard_dep = declare_dependency(
  link_with: static_library('pillion-guard', guard_sources, dependencies: [xdp_dep, core_dep]),
  dependencies: [xdp_dep, core_dep],
)
