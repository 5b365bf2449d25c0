pillion_command_sources += files(
  'doctor.c',
  'driver.c',
  'facts.c',
  'findings.c',
  'firewall.c',
  'kernel.c',
  'limits.c',
  'link.c',
  'port.c',
  'programs.c',
  'queues.c',
  'quote.c',
)
pillion_command_dependencies += [
  dependency('libnftables'),
  libmnl,
  libxdp.partial_dependency(compile_args: true),
]

# What judges facts alone, so that a unit test can describe NICs that it does not have.
doctor_judges = files('driver.c', 'findings.c', 'link.c', 'programs.c', 'queues.c')
