pillion_command_sources += files('change.c', 'draft.c', 'rule.c', 'rule_text.c', 'words.c')
