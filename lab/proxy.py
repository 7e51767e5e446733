"""A loopback proxy that records requests and injects faults, in front of the API server or any other upstream."""

import contextlib
import http.client
import socket
import ssl
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from urllib3.util import wait_for_read

from lab.errors import LabError
from lab.faults import Request, Rule, is_write
from lab.waiting import PATIENCE, wait_until

_HOP_BY_HOP = {"connection", "keep-alive", "transfer-encoding", "content-length", "expect"}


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

    def _call_hook(self, hook, request):
        try:
            hook(request)
        except ConnectionAbortedError:  # a hook's way to hang up
            raise
        except Exception as error:  # kept, and raised in the test's own thread
            self._errors.append(traceback.format_exc())
            raise ConnectionAbortedError from error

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
            self.proxy._call_hook(rule.before, request)
        if rule.status is None if rule.forward is None else rule.forward:
            reply = self._forward(request)
            request.forwarded, request.status = True, reply[0]
        if rule.after:
            self.proxy._call_hook(rule.after, request)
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
