"""An HTTP client on Linux's TCP that sends exactly the bytes it is given."""

import socket
from dataclasses import dataclass


def request(target, *fields, method="GET"):
    return "\r\n".join([f"{method} {target} HTTP/1.1", "Host: dut", *fields, "", ""]).encode()


@dataclass
class Response:
    status: int
    fields: dict[str, str]
    body: bytes = b""


class Client:
    def __init__(self, host, httpd, receive_buffer=None):
        self.socket = host.socket()
        if receive_buffer:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.connect((httpd.host.address(), httpd.port))
        self.stream = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stream.close()
        self.socket.close()

    def send(self, data):
        self.socket.sendall(data)

    def read_head(self):
        line = self.stream.readline()
        assert line.startswith(b"HTTP/1.1 "), line
        response = Response(int(line.split()[1]), {})
        while (line := self.stream.readline()) != b"\r\n":
            name, value = line.decode("ascii").removesuffix("\r\n").split(": ", 1)
            assert name.lower() not in response.fields
            response.fields[name.lower()] = value
        return response

    def read(self):
        response = self.read_head()
        length = 0 if response.status == 304 else int(response.fields["content-length"])
        response.body = self.stream.read(length)
        assert len(response.body) == length
        return response

    def get(self, target, *fields):
        self.send(request(target, *fields))
        return self.read()

    def assert_closed(self):
        """By a FIN, with nothing before it. A reset raises."""
        assert self.stream.read() == b""
