"""The pytest plugin, which `pip install` registers. It does nothing to tests that do not use it.

Fixtures: build, sanitized, privileged, xdp_mode, make_testbed, testbed, start_httpd.
Markers: link, kernel_tcp, commands.
"""

pytest_plugins = [
    f"pillion_lab.plugin.{name}"
    for name in ("builds", "platforms", "guests", "testbeds", "inventories")
]
