"""The headers and the libraries, as other people's programs meet them."""

import re
import subprocess

import pytest

pytestmark = pytest.mark.commands("cc", "clang++", "nm")

PROGRAM = """
#include <eventpoll.h>
#include <stddef.h>

typedef char unpacked[offsetof(struct mtcp_epoll_event, data) == __alignof__(uint64_t) ? 1 : -1];
typedef char conf_layout[offsetof(struct mtcp_conf, tcp_timeout) == 6 * sizeof(int) ? 1 : -1];
typedef char edge_is_bit_31[(uint32_t)MTCP_EPOLLET == 0x80000000u ? 1 : -1];

/* Programs have such names of their own. */
int GetNumCPUs(void);
int GetNumCPUs(void) { return 77; }
int connection_reset, chunk_free, notice, library;

int main(void)
{
    struct mtcp_conf conf;
    UNUSED(INPORT_ANY);
    return mtcp_getconf(&conf) || conf.max_concurrency != 10000 || GetNumCPUs() != 77 ||
           *EventToString(MTCP_EPOLLIN) != 'I';
}
"""


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.unsanitized("the program is built without their run-time library")
@pytest.mark.parametrize("compiler", ["cc -xc -std=gnu89", "clang++ -xc++ -std=c++11 -pedantic"])
@pytest.mark.parametrize("library", ["libmtcp.a", "libmtcp.so"])
def test_a_program_builds_and_runs(build, pytestconfig, tmp_path, compiler, library):
    directory = build / "src/compat"
    command = [*compiler.split(), "-Wall", "-Wextra", "-Werror", "-", "-o", tmp_path / "program"]
    command += [f"-I{pytestconfig.rootpath}/include/mtcp", f"-Wl,-rpath,{directory}"]
    output_of(*command, "-xnone", directory / library, "-lbpf", "-lmnl", input=PROGRAM)
    output_of(tmp_path / "program")


@pytest.mark.parametrize(("library", "table"), [("libmtcp.a", "-g"), ("libmtcp.so", "-D")])
def test_only_the_api_is_exported(build, pytestconfig, library, table):
    listing = output_of("nm", table, "--defined-only", build / "src/compat" / library)
    exported = set(re.findall(r"^\w+ [^A] (\w+)", listing, re.M))
    headers = "".join(path.read_text() for path in pytestconfig.rootpath.glob("include/mtcp/*"))
    declared = set(re.findall(r"^(?!typedef)\w.*?\b(\w+)\(", headers, re.M))
    assert len(declared) == 33
    assert exported == declared | {"GetNumCPUs"}
