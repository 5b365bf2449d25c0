executable('echo', 'echo.c', dependencies: pillion_shared)
