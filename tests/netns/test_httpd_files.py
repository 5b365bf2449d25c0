"""Which file pillion-httpd serves for a path, and what it does when files change."""

import os
import resource
import socket
import time
from contextlib import contextmanager

import pytest

import veth_only
from pillion_lab.waiting import wait_until
from raw_http import Client, request
from usage import descriptors_of

MIB = 1 << 20


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root").mkdir()
    return tmp_path / "root"


@pytest.fixture
def httpd(start_httpd, root):
    return start_httpd(root)


@pytest.fixture
def client(testbed, httpd):
    with Client(testbed.peer, httpd, receive_buffer=65536) as connected:
        yield connected


def make_sparse(path, size):
    with path.open("wb") as file:
        file.truncate(size)


@contextmanager
def no_free_descriptors(pid):
    taken = descriptors_of(pid)
    first_free = min(set(range(len(taken) + 1)) - taken)
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (first_free, limits[1]))
    yield
    resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)


def get_until_cached(client, httpd, target, hits):
    def is_hit():
        before = httpd.counters()["http_cache_hits"]
        assert client.get(target).status == 200
        return httpd.counters()["http_cache_hits"] > before

    wait_until(is_hit, "the file to be cached")
    for _ in range(hits):
        assert client.get(target).status == 200


def test_paths_and_types(root, client):
    (root / "a dir").mkdir()
    files = {"index.html": "top", "a dir/index.html": "inner", "é?.CSS": "odd", "empty": ""}
    for name, text in files.items():
        (root / name).write_text(text)
    for target, text, media_type in [
        ("/", "top", "text/html"),
        ("/?query=/empty", "top", "text/html"),
        ("http://elsewhere", "top", "text/html"),
        ("http://elsewhere/a%20dir/", "inner", "text/html"),
        ("//a%20dir/./../a%20dir/index.html", "inner", "text/html"),
        ("/%C3%a9%3F.CSS", "odd", "text/css"),
        ("/empty", "", "application/octet-stream"),
    ]:
        response = client.get(target)
        found = response.status, response.body.decode(), response.fields["content-type"]
        assert found == (200, text, media_type), target

    (root / "bare/index.html").mkdir(parents=True)
    for target, status in [
        ("/<script>", 404),
        ("/bare/", 404),
        ("/empty/", 404),
        ("/" + "x" * 300, 404),
        ("/x" * 3000, 414),
        ("/empty%00", 400),
        ("/%zz", 400),
    ]:
        response = client.get(target)
        assert response.status == status, target
        assert target.encode() not in response.body


def test_a_redirect_stays_on_the_site_and_on_one_line(root, client):
    for name in ("docs", "other.example", "\\back", "a\r\nInjected: yes"):
        (root / name).mkdir()
    for target, location in [
        ("/docs?a=1&b=%20", "/docs/?a=1&b=%20"),
        ("//other.example", "/other.example/"),
        ("/\\back", "/%5Cback/"),
        ("/a%0d%0aInjected:%20yes", "/a%0D%0AInjected:%20yes/"),
        ("/docs?" + "<" * 16000, "/docs/?" + "%3C" * 16000),
    ]:
        response = client.get(target)
        assert (response.status, response.fields["location"]) == (301, location)


def test_nothing_leaves_the_root(root, client):
    secret = root.with_name("root-private") / "secret"
    secret.parent.mkdir()
    secret.write_text("secret")
    (root / "relative").symlink_to("../root-private/secret")
    (root / "absolute").symlink_to(secret)
    (root / "directory").symlink_to(secret.parent)
    (root / "up").symlink_to("..")
    (root / "loop").symlink_to("loop")
    for way in ("/..", "/%2e%2e", "/x/..%2f..", "/.%2E"):
        assert client.get(f"{way}/root-private/secret").status == 400, way
    linked = ["/relative", "/absolute", "/directory", "/directory/secret", "/loop"]
    for target in [*linked, "/up/root-private/secret", f"/{secret}", "/%252e%252e/root-private"]:
        assert client.get(target).status == 404, target


def test_links_that_stay_inside_work(root, client):
    (root / "docs").mkdir()
    (root / "docs/file").write_text("inside")
    (root / "docs/relative").symlink_to("../docs/file")
    (root / "absolute").symlink_to(root / "docs")
    (root / "self").symlink_to(root)
    for target in ("/docs/relative", "/absolute/file", "/self/absolute/relative"):
        assert client.get(target).body == b"inside", target
    assert client.get("/self").status == 301


def test_special_files_are_refused_without_blocking(root, client):
    os.mkfifo(root / "fifo")
    os.mknod(root / "zero", 0o020666, os.makedev(1, 5))
    with socket.socket(socket.AF_UNIX) as listener:
        directory = os.open(root, os.O_PATH)  # the full path may be too long for a socket's name
        listener.bind(f"/proc/self/fd/{directory}/socket")
        os.close(directory)
        for name in ("fifo", "zero", "socket"):
            assert client.get(f"/{name}").status == 403, name


@pytest.mark.parametrize("hits", [0, 40], ids=["checked", "watched"])
def test_changes_show_at_once(root, httpd, client, hits):
    file = root / "file"
    file.write_text("one")
    get_until_cached(client, httpd, "/file", hits)
    tag, before = client.get("/file").fields["etag"], file.stat()
    file.write_text("two")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert client.get("/file", f"If-None-Match: {tag}").body == b"two"

    for number in range(100, 300):
        file.write_text(str(number))
        assert client.get("/file").body == str(number).encode()

    get_until_cached(client, httpd, "/file", hits)
    root.rename(root.with_name("previous"))
    root.mkdir()
    file.write_text("new root")
    assert client.get("/file").body == b"new root"

    get_until_cached(client, httpd, "/file", hits)
    file.unlink()
    assert client.get("/file").status == 404


def test_offsets_beyond_4_gib(root, client):
    with (root / "huge").open("wb") as file:
        file.seek(5 << 30)
        file.write(b"the end")
    response = client.get("/huge", f"Range: bytes={5 << 30}-")
    assert response.body == b"the end"
    assert response.fields["content-range"].endswith(f"/{(5 << 30) + 7}")


def test_a_file_that_changes_under_a_response_resets_it(testbed, root, httpd):
    for new_size in (MIB, 32 * MIB):
        make_sparse(root / "file", 32 * MIB)
        os.utime(root / "file", (1, 1))
        with Client(testbed.peer, httpd, receive_buffer=65536) as client:
            client.send(request("/file"))
            assert client.read_head().status == 200
            make_sparse(root / "file", new_size)
            with pytest.raises(ConnectionResetError):
                client.stream.read(32 * MIB)
    assert httpd.counters()["http_spoiled_files"] == 2


def test_a_file_that_is_replaced_by_rename_arrives_whole(root, client):
    make_sparse(root / "file", 32 * MIB)
    client.send(request("/file"))
    client.read_head()
    (root / "next").write_text("next")
    (root / "next").rename(root / "file")
    assert client.stream.read(32 * MIB).count(0) == 32 * MIB
    assert client.get("/file").body == b"next"


@veth_only.reads_processes
def test_without_descriptors_the_answer_is_503(root, httpd, client):
    make_sparse(root / "file", 100_000)
    assert client.get("/missing").status == 404
    before = descriptors_of(httpd.process.pid)
    with no_free_descriptors(httpd.process.pid):
        assert client.get("/file").status == 503
    for fields, status in [([], 200), (["If-None-Match: *"], 304), (['If-Match: "x"'], 412)]:
        assert client.get("/file", *fields).status == status
    assert descriptors_of(httpd.process.pid) == before


@pytest.mark.kernel_tcp(connections=2)
@veth_only.reads_processes
def test_without_descriptors_a_local_client_waits(testbed, root, httpd):
    """Its connection is the kernel's, so accepting it takes a descriptor."""
    make_sparse(root / "file", 5 * MIB)
    with no_free_descriptors(httpd.process.pid):
        client = Client(testbed.dut, httpd)
        time.sleep(0.3)
    with client:
        assert client.get("/file").body.count(0) == 5 * MIB
    assert 1 <= httpd.counters()["http_out_of_resources"] < 100
