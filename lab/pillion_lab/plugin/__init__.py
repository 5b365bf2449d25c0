"""The pytest plugin, which `pip install` registers. It does nothing to tests that do not use it.

Fixtures: build, sanitized, privileged, xdp_mode, make_testbed, testbed, start_httpd.
Markers: link, kernel_tcp, commands.
"""

pytest_plugins = ["pillion_lab.plugin.builds", "pillion_lab.plugin.testbeds"]
