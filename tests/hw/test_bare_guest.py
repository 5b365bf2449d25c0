"""The installed files are enough on another machine's kernel."""

import re
import subprocess

import pytest

from deployed import start_listening
from queue_load import assert_new_clients_are_served, make_site


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.guest(nics=("igb",))
@pytest.mark.commands("bwrap", "ldd", "meson")
@pytest.mark.kernel_tcp(connections=0)  # the last segments may come after the server's end
def test_the_installed_files_run_without_sources_or_a_compiler(build, testbed, tmp_path):
    output_of(
        "meson", "install", "-C", build, "--no-rebuild", "--tags=runtime", "--destdir", tmp_path
    )
    [server] = tmp_path.glob("**/bin/pillion-httpd")
    listing = output_of("ldd", server, server.with_name("pillion"))
    bare = [
        "bwrap",
        "--die-with-parent",
        "--clearenv",
        "--ro-bind",
        server.parents[1],
        "/opt/moved",
    ]
    for path in (*set(re.findall(r"(/\S*) \(0x", listing)), "/sys"):
        bare += ["--ro-bind", path, path]
    bare += ["--ro-bind", make_site(testbed), "/www", "--proc", "/proc"]
    bare += ["--dir", "/unrelated", "--chdir", "/unrelated"]

    start_listening(
        testbed.dut, [*bare, "/opt/moved/bin/pillion-httpd", "--dev", "dut0", "--root", "/www"]
    )
    assert_new_clients_are_served(testbed)
    status = testbed.dut.run([*bare, "/opt/moved/bin/pillion", "status", "--dev", "dut0"])
    assert "native XDP" in status.stdout
