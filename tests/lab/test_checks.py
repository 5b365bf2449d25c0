"""The checks that end every test on a testbed can fail."""

import subprocess

import pytest

pytestmark = [pytest.mark.usefixtures("privileged"), pytest.mark.commands("ip")]

KERNEL_CONNECTION = """
import pytest, socket

{marker}
def test_it(testbed):
    with testbed.dut.socket(socket.AF_INET6) as listener:
        listener.bind(("::", 80))
        listener.listen()
        with testbed.peer.connect(testbed.dut.address({family}), 80):
            listener.accept()[0].close()
"""

STRAY_SEGMENT = """
import pytest

{marker}
def test_it(testbed):
    with pytest.raises(ConnectionRefusedError):
        testbed.peer.connect(testbed.dut.address(), 80)
"""

SERVER = """
from pillion_lab.waiting import wait_until

def test_it(testbed):
    server = testbed.dut.start({command!r})
    {then}
"""
UNTIL_IT_ENDS = "wait_until(lambda: not server.running, 'its end')"


def assert_fails(result, message):
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines([f"*{message}*"])


@pytest.mark.parametrize("family", [4, 6])
def test_a_connection_through_the_kernel_fails_the_test(inner_pytest, family):
    result = inner_pytest(KERNEL_CONNECTION.format(marker="", family=family))
    assert_fails(result, "traffic went through the kernel's TCP on dut")


def test_so_does_one_stray_segment(inner_pytest):
    assert_fails(inner_pytest(STRAY_SEGMENT.format(marker="")), "1 segments in, 1 out")


def test_declared_traffic_passes(inner_pytest):
    marker = "@pytest.mark.kernel_tcp(connections={})"
    connection = KERNEL_CONNECTION.format(marker=marker.format(1), family=4)
    inner_pytest(connection).assert_outcomes(passed=1)
    inner_pytest(STRAY_SEGMENT.format(marker=marker.format(0))).assert_outcomes(passed=1)


@pytest.mark.parametrize("declared", [0, 2])
def test_the_declared_number_is_exact(inner_pytest, declared):
    marker = f"@pytest.mark.kernel_tcp(connections={declared})"
    result = inner_pytest(KERNEL_CONNECTION.format(marker=marker, family=4))
    assert_fails(result, f"carried 1 connections, not the {declared} expected")


def test_a_crash_that_the_test_missed_fails_it(inner_pytest):
    source = SERVER.format(command=["sh", "-c", "kill -SEGV $$"], then=UNTIL_IT_ENDS)
    assert_fails(inner_pytest(source), "unexpected exit status*exit status -11")


def test_a_failure_while_stopping_fails_the_test(inner_pytest):
    script = "trap 'exit 3' TERM; echo ready; sleep 60 & wait"
    source = SERVER.format(command=["sh", "-c", script], then="server.wait_for_line('ready')")
    assert_fails(inner_pytest(source), "unexpected exit status*exit status 3")


@pytest.mark.commands("cc")
@pytest.mark.parametrize(
    ("sanitizer", "body"),
    [
        ("undefined", "volatile int most = 2147483647; most += argc;"),
        ("address", "volatile char *one = __builtin_malloc(1); one[argc] = 0;"),
    ],
    ids=["undefined", "address"],
)
def test_a_sanitizer_report_fails_the_test(inner_pytest, tmp_path, sanitizer, body):
    program = tmp_path / "faulty"
    subprocess.run(
        ["cc", f"-fsanitize={sanitizer}", "-xc", "-", "-o", program],
        input=f"int main(int argc, char **argv) {{ {body} }}".encode(),
        check=True,
    )
    source = SERVER.format(command=[str(program)], then=UNTIL_IT_ENDS)
    assert_fails(inner_pytest(source), "sanitizer report")
