executable('lists-shell', 'lists_shell.c', dependencies: guard_dep)
