"""nginx on a host: one worker, tuned for static files, touching nothing outside a directory."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from pillion_lab.errors import LabError
from pillion_lab.host import Family, Host
from pillion_lab.requirements import require_commands

# The worker stays root, because a test's files are in directories that only their owner can read.
_CONFIGURATION = """
daemon off;
user root;
pid nginx.pid;
lock_file nginx.lock;
error_log stderr notice;
worker_processes 1;

events {{
    worker_connections 4096;
    multi_accept on;
}}

http {{
    types {{
        text/html html;
        text/plain txt;
    }}
    default_type application/octet-stream;
    access_log off;
    sendfile {sendfile};
    tcp_nopush on;
    keepalive_requests 1000000000;
    open_file_cache max=1000;

    client_body_temp_path body;
    fastcgi_temp_path fastcgi;
    proxy_temp_path proxy;
    scgi_temp_path scgi;
    uwsgi_temp_path uwsgi;

    server {{
        listen {port} deferred backlog=4096;
        listen [::]:{port} deferred backlog=4096;
        root "{root}";
        {directives}
    }}
}}
"""


class Nginx:
    """A server that is ready for requests once it is constructed, and ends with its testbed.

    `directives` go into the server block. Open files are cached, so a change to one can take a
    minute to show.
    """

    def __init__(
        self,
        host: Host,
        root: Path,
        scratch: Path,
        *,
        port: int = 80,
        cpus: Iterable[int] | None = None,
        sendfile: bool = True,
        directives: str = "",
    ) -> None:
        require_commands("nginx")
        self.host = host
        self.port = port
        self.directory = Path(tempfile.mkdtemp(prefix="nginx-", dir=scratch))
        configuration = self.directory / "nginx.conf"
        configuration.write_text(
            _CONFIGURATION.format(
                port=port,
                root=root.resolve(),
                sendfile="on" if sendfile else "off",
                directives=directives,
            )
        )
        self.process = host.start(
            ["nginx", "-p", self.directory, "-c", configuration, "-e", "stderr"], cpus=cpus
        )
        self.process.wait_for_line("start worker process ")

    def url(self, path: str = "/", family: Family = 4) -> str:
        return self.host.url(path, port=self.port, family=family)

    def stop(self) -> None:
        """Stop the server, and raise LabError if its worker crashed: nginx would hide that."""
        self.process.stop()
        if "exited on signal" in self.process.stderr:
            raise LabError(f"a worker crashed: {self.process.describe()}")
