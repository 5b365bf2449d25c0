user_stage_sources = files(
  '../user_stage.c',
  'check.c',
  'elf_file.c',
  'explain.c',
  'graft.c',
  'isolate.c',
  'link.c',
  'stack_use.c',
  'types.c',
)
