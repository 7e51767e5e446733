"""A loopback proxy that records requests and injects faults, in front of the API server or any other upstream."""

import contextlib
import http.client
import json
import socket
import ssl
import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from urllib3.util import wait_for_read

from lab.errors import LabError
from lab.waiting import PATIENCE, wait_until

_HOP_BY_HOP = {"connection", "keep-alive", "transfer-encoding", "content-length", "expect"}
_READING_POSTS = ("/apis/authorization.k8s.io/", "/apis/authentication.k8s.io/", "/v3/kv/range", "/v3/auth/")
_REASONS = {410: "Expired", 500: "InternalError", 504: "Timeout"}


@dataclass(eq=False)
class Request:
    method: str
    path: str
    query: dict
    headers: dict = field(repr=False)
    body: bytes = field(repr=False)
    number: int | None = None  # its place among the writes, from 1
    forwarded: bool = False
    status: int | None = None  # the upstream's, or the canned one

    @property
    def is_write(self):
        return self.number is not None

    def json(self):
        """The body, or None if it is not JSON."""
        try:
            return json.loads(self.body)
        except ValueError:
            return None


def is_write(request):
    """Tells writes from reads for Kubernetes, etcd's gateway and the three clouds."""
    if request.method in ("GET", "HEAD", "OPTIONS") or "dryRun" in request.query:
        return False
    if request.path.startswith((*_READING_POSTS, "/v3/maintenance/status")):
        return False
    if request.method == "DELETE":
        options = request.json()
        return not (isinstance(options, dict) and options.get("dryRun"))
    if "urlencoded" in request.headers.get("content-type", ""):  # an AWS action, or a request for a token
        form = dict(parse_qsl(request.body.decode(errors="replace")))
        return not form.get("Action", "Get").startswith(("Describe", "Get", "List")) and form.get("DryRun") != "true"
    return not (request.method == "POST" and request.path.endswith("/wait"))


@dataclass(eq=False)
class Rule:
    """What happens to a matching request, in the order of these fields."""

    when: int | Callable  # the number of a write, or a predicate
    times: int | None = 1  # None: every time
    cut: bool = False  # hang up on every later request until `reset`, as if the client had died
    before: Callable | None = None
    forward: bool | None = None  # by default, unless there is a canned status
    after: Callable | None = None
    drop: bool = False  # hang up instead of replying
    status: int | None = None
    headers: dict = field(default_factory=dict)
    body: object = None  # by default a Kubernetes Status
    hits: int = 0

    def matches(self, request):
        if self.times is not None and self.hits >= self.times:
            return False
        return self.when(request) if callable(self.when) else request.number == self.when

    def canned_reply(self):
        phrase = HTTPStatus(self.status).phrase
        status = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": self.status}
        status |= {"reason": _REASONS.get(self.status, phrase.replace(" ", "")), "message": f"injected: {phrase}"}
        body = status if self.body is None else self.body
        payload = body if isinstance(body, bytes) else (body if isinstance(body, str) else json.dumps(body)).encode()
        return self.status, list(({"Content-Type": "application/json"} | self.headers).items()), payload


class Proxy:
    """`serve` and `client` are (certificate, key) paths: for our own TLS, and for an upstream that asks for one."""

    def __init__(self, upstream, *, ca_cert=None, client=None, serve=None, is_write=is_write):
        self.requests = []
        self.is_write = is_write
        self._upstream = urlsplit(upstream)
        self._rules, self._errors, self._connections = [], [], set()
        self._write_count, self._in_flight, self._is_cut = 0, 0, False
        self._lock = threading.RLock()
        self._client_tls = self._server_tls = None
        if self._upstream.scheme == "https":
            self._client_tls = ssl.create_default_context(cafile=ca_cert)
            if client:
                self._client_tls.load_cert_chain(*client)
        if serve:
            self._server_tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self._server_tls.load_cert_chain(*serve)

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.proxy = self
        self.url = f"{'https' if self._server_tls else 'http'}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.1], daemon=True, name="lab-proxy").start()
        return self

    def __exit__(self, *_error):
        self._server.shutdown()
        self._server.server_close()
        for connection in list(self._connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self._raise_hook_errors()

    @property
    def writes(self):
        return [request for request in self.requests if request.is_write]

    def on(self, when, **effects):
        """Add a `Rule` and return it; its `hits` say whether it fired. The first rule that matches applies."""
        rule = Rule(when, **effects)
        self._rules.append(rule)
        return rule

    def kill_before(self, when, kill):
        return self.on(when, cut=True, before=lambda _request: kill(), forward=False)

    def kill_after(self, when, kill):
        return self.on(when, cut=True, after=lambda _request: kill(), drop=True)

    def drop_reply(self, when, times=1):
        return self.on(when, times=times, drop=True)

    def answer(self, when, status, headers=None, body=None, times=1):
        return self.on(when, times=times, status=status, headers=headers or {}, body=body)

    def reset(self):
        """Wait for the requests in flight, then forget the rules and the record."""
        wait_until(lambda: not self._in_flight, "the proxy's requests to end")
        with self._lock:
            self.requests, self._rules, self._write_count, self._is_cut = [], [], 0, False
        self._raise_hook_errors()

    def _raise_hook_errors(self):
        errors, self._errors = self._errors, []
        if errors:
            raise LabError(f"A proxy rule failed:\n{errors[0]}")

    @contextlib.contextmanager
    def _admit(self, request):
        with self._lock:
            rule = self._rule_for(request)
            self._in_flight += 1
        try:
            yield rule
        finally:
            with self._lock:
                self._in_flight -= 1

    def _rule_for(self, request):
        if self._is_cut:
            return Rule(0, forward=False)
        if self.is_write(request):
            request.number = self._write_count = self._write_count + 1
        self.requests.append(request)
        rule = next((rule for rule in self._rules if rule.matches(request)), Rule(0))
        rule.hits += 1
        self._is_cut = rule.cut
        return rule

    def _connect(self):
        if self._client_tls:
            return http.client.HTTPSConnection(self._upstream.netloc, timeout=PATIENCE, context=self._client_tls)
        return http.client.HTTPConnection(self._upstream.netloc, timeout=PATIENCE)


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        self.proxy._errors.append(traceback.format_exc())


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        self.proxy = self.server.proxy
        if tls := self.proxy._server_tls:
            self.request = tls.wrap_socket(self.request, server_side=True, do_handshake_on_connect=False)
        self.upstream = self.proxy._connect()
        self.proxy._connections.add(self.request)
        super().setup()

    def handle(self):
        # Clients get killed and upstreams get stopped: either way the connection just ends.
        with contextlib.suppress(ConnectionError, TimeoutError, ssl.SSLError, http.client.HTTPException):
            super().handle()

    def finish(self):
        super().finish()
        self.upstream.close()
        self.proxy._connections.discard(self.request)
        self.request.close()

    def log_message(self, *_arguments):
        pass

    def relay(self):
        url = urlsplit(self.path)
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), headers, self._read_body())
        with self.proxy._admit(request) as rule:
            reply = self._apply(rule, request)
        if reply:
            self._send(*reply)
        else:
            self.close_connection = True

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_HEAD = relay

    def _apply(self, rule, request):
        reply = None
        if rule.before:
            rule.before(request)
        if rule.status is None if rule.forward is None else rule.forward:
            reply = self._forward(request)
            request.forwarded, request.status = True, reply[0]
        if rule.after:
            rule.after(request)
        if rule.status:
            reply, request.status = rule.canned_reply(), rule.status
        return None if rule.drop else reply

    def _read_body(self):
        if "chunked" not in self.headers.get("Transfer-Encoding", ""):
            return self._read_exactly(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline().partition(b";")[0].strip() or b"0", 16):
            body += self._read_exactly(size + 2)[:-2]
        self._read_exactly(2)
        return body

    def _read_exactly(self, size):
        data = self.rfile.read(size)
        if len(data) < size:
            raise ConnectionResetError("The client went away in mid-request.")
        return data

    def _forward(self, request):
        if self.upstream.sock and wait_for_read(self.upstream.sock, 0):  # the upstream hung up while we were idle
            self.upstream.close()
        headers = {name: value for name, value in self.headers.items() if name.lower() not in _HOP_BY_HOP}
        self.upstream.request(self.command, self.path, request.body or None, headers)
        reply = self.upstream.getresponse()
        is_stream = request.query.get("watch", "").lower() in ("true", "1")
        return reply.status, reply.getheaders(), reply if is_stream else reply.read()

    def _send(self, status, headers, body):
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in _HOP_BY_HOP:
                self.send_header(name, value)
        if isinstance(body, bytes):
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body)
            return
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        while chunk := body.read1():
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")
