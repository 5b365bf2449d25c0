doctor_checks = files('driver.c', 'findings.c', 'link.c', 'programs.c', 'queues.c')
pillion_command_sources += doctor_checks + files(
  'doctor.c',
  'facts.c',
  'firewall.c',
  'kernel.c',
  'limits.c',
  'port.c',
  'quote.c',
)
pillion_command_dependencies += [
  dependency('libnftables'),
  libmnl,
  libxdp.partial_dependency(compile_args: true),
]

# What judges facts alone, so that a unit test can describe NICs that it does not have.
doctor_judges = doctor_checks + files(
  '../glossary.c',
  '../inquiry.c',
  '../interface.c',
  '../selection.c',
  '../snapshot.c',
  '../text.c',
)
