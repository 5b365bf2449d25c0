subdir('xdp')
pillion_static = declare_dependency(include_directories: public_headers, dependencies: threads)
