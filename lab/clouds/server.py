"""A threaded keep-alive HTTP server on a free loopback port."""

import contextlib
import json
import socket
import ssl
import sys
import threading
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from urllib.parse import parse_qsl, unquote

from .model import Disconnect


@dataclass
class Call:
    method: str
    path: str
    raw_query: str
    headers: Message
    body: bytes
    service: str = ""  # for a cloud that has several addresses

    @property
    def query(self):
        return dict(parse_qsl(self.raw_query, keep_blank_values=True))

    @property
    def form(self):
        return dict(parse_qsl(self.body.decode(errors="replace"), keep_blank_values=True))

    @property
    def json(self):
        """The body as an object: empty if there is none, None if it is something else."""
        try:
            body = json.loads(self.body or b"{}")
        except ValueError:
            return None
        return body if isinstance(body, dict) else None

    @property
    def bearer(self):
        scheme, _, token = self.headers.get("Authorization", "").partition(" ")
        return token if scheme.lower() == "bearer" else ""


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)


def json_reply(body, status=200, headers=None):
    return Reply(
        status, json.dumps(body).encode(), {"Content-Type": "application/json; charset=utf-8"} | (headers or {})
    )


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def _answer(self):
        length = int(self.headers.get("Content-Length") or 0)
        body = self.rfile.read(length)
        path, _, query = self.path.partition("?")
        try:
            if len(body) < length:
                raise Disconnect
            reply = self.server.application(Call(self.command, unquote(path), query, self.headers, body))
        except Disconnect:
            self.close_connection = True
            return
        self.send_response(reply.status)
        for name, value in reply.headers.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(reply.body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply.body)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = _answer

    def log_message(self, *_):
        """The cloud keeps its own request log."""


class Server(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, application, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.application, self._tls = application, tls
        self._connections = set()
        self._stopping = False
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_address[1]}"
        self._thread = threading.Thread(target=self._accept, name=f"cloud {self.url}", daemon=True)
        self._thread.start()

    def _accept(self):
        while not self._stopping:
            self.handle_request()

    def get_request(self):
        connection, address = super().get_request()
        if self._tls:
            # The handshake happens at the first read, in the connection's own thread.
            connection = self._tls.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
        self._connections.add(connection)
        return connection, address

    def close_request(self, request):
        self._connections.discard(request)
        super().close_request(request)

    def handle_error(self, request, client_address):
        # Killed clients and clients that distrust the certificate are part of the tests.
        if not isinstance(sys.exception(), ConnectionError | ssl.SSLError):
            super().handle_error(request, client_address)

    def stop(self):
        self._stopping = True
        with contextlib.suppress(ConnectionError):
            socket.create_connection(self.server_address).close()  # wakes the accepting thread
        self._thread.join()
        self.server_close()
        for connection in list(self._connections):
            with contextlib.suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)
