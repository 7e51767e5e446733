"""HTTP to the API server: connections, timeouts, retries and throttling."""

from __future__ import annotations

import json
import random
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlencode

from .._masking import masked
from .connection import Connection
from .credentials import Credentials
from .errors import KubeError, Unauthorized, Unreachable, from_reply
from .objects import Obj
from .proxy import pool_through
from .secret_values import SecretValues
from .tls import tls_context

_CONNECT_SECONDS = 10
_READ_SECONDS = 65  # Just above the API server's own limit, so that its answer comes first.
_RETRY_SECONDS = 60  # Long enough for an API server to restart.
_QUICK_TRIES = 4
_WARM_UP_SECONDS = 10


class Transport:
    """Sends JSON requests. Any request may be sent twice, so every write must carry a precondition."""

    def __init__(self, connection: Connection, pool_size: int = 16) -> None:
        self.connection = connection
        self.before_write: Callable[[], None] = lambda: None
        self._pool_size = pool_size
        self._pools: dict[tuple[bytes | None, ...], Any] = {}
        self._lock = threading.Lock()
        self._secret_values = SecretValues()
        self._clock_offset = 0.0
        self._has_answered = False
        self._last_outage = float("-inf")

    def now(self) -> float:
        """The API server's time, to within a second, whatever this machine's clock says."""
        return time.time() + self._clock_offset

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        retry: bool = True,
        guarded: bool = True,
        warnings: list[str] | None = None,
    ) -> Obj:
        """`warnings` receives the Warning headers of the replies."""
        url = self.connection.server + path + (f"?{urlencode(query)}" if query else "")
        payload = None if body is None else json.dumps(body).encode()
        self._secret_values.note(path, body)
        deadline = time.monotonic() + _RETRY_SECONDS
        attempt = 0
        while True:
            attempt += 1
            if guarded and method != "GET":
                self.before_write()
            pause = min(0.05 * 2**attempt, 2.0) * random.uniform(0.5, 1.0)
            try:
                reply = self._send_logged_in(method, url, payload, headers or {})
            except Unreachable:
                self._last_outage = time.monotonic()
                # A server that never answered is more likely a wrong address than a restart.
                if not retry or time.monotonic() > deadline or (not self._has_answered and attempt >= 2):
                    raise
            else:
                if warnings is not None and (warned := reply.headers.getlist("Warning")):
                    self._secret_values.hide_those_in("\n".join(warned), path, body)
                    warnings += warned
                if reply.status < 300:
                    decoded = _decode(reply.data, url)
                    self._secret_values.note(path, decoded)
                    return decoded
                error = _error(reply, f"{method} {path}")
                if method != "GET":
                    self._secret_values.hide_those_in(f"{error}\n{reply.data.decode(errors='replace')}", path, body)
                if not retry or time.monotonic() > deadline or not self._is_passing(error, attempt):
                    raise error
                pause = max(pause, _retry_after(reply))
            time.sleep(pause)

    def stream(self, path: str, query: Mapping[str, str]) -> Iterator[Obj]:
        """The lines of a watch as they come. It is sent once, and any failure is a KubeError."""
        import urllib3

        url = f"{self.connection.server}{path}?{urlencode(query)}"
        reply = self._send("GET", url, None, {}, self.connection.credentials(), preload=False)
        try:
            if reply.status >= 300:
                raise _error(reply, f"GET {path}")
            yield from (_decode(line, url) for line in reply)
        except urllib3.exceptions.HTTPError as error:
            raise Unreachable(_explain(self.connection.server, error)) from error
        finally:
            reply.close()

    def _is_passing(self, error: KubeError, attempt: int) -> bool:
        if error.status == 429:
            return True
        # A server that has just started denies and fails requests until its caches are filled.
        if time.monotonic() - self._last_outage < _WARM_UP_SECONDS and (error.status == 403 or error.status >= 500):
            return True
        return error.status >= 500 and attempt < _QUICK_TRIES and "webhook" not in str(error)

    def _send_logged_in(self, method: str, url: str, payload: bytes | None, headers: Mapping[str, str]) -> Any:
        credentials = self.connection.credentials()
        reply = self._send(method, url, payload, headers, credentials)
        if reply.status == 401:
            fresh = self.connection.credentials(rejected=credentials)
            if fresh != credentials:
                reply = self._send(method, url, payload, headers, fresh)
        return reply

    def _send(
        self,
        method: str,
        url: str,
        payload: bytes | None,
        extra: Mapping[str, str],
        login: Credentials,
        preload: bool = True,
    ) -> Any:
        import urllib3

        defaults = {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": "lifeboat.k8s"}
        headers = urllib3.HTTPHeaderDict({**defaults, **extra})
        if login.authorization:
            headers["Authorization"] = login.authorization
        for name, value in self.connection.impersonation:
            headers.add(name, value)
        timeout = urllib3.Timeout(connect=_CONNECT_SECONDS, read=_READ_SECONDS)
        try:
            reply = self._pool(login).request(
                method,
                url,
                body=payload,
                headers=headers,
                timeout=timeout,
                retries=False,
                redirect=False,
                preload_content=preload,
            )
        except urllib3.exceptions.HTTPError as error:
            raise Unreachable(_explain(self.connection.server, error)) from error
        self._has_answered = True
        if date := reply.headers.get("Date"):
            offset = parsedate_to_datetime(date).timestamp() + 0.5 - time.time()
            self._clock_offset = offset if abs(offset) > 2 else 0.0
        return reply

    def _pool(self, login: Credentials) -> Any:
        key = (login.ca, login.cert, login.key)
        with self._lock:
            if key not in self._pools:
                self._pools[key] = _new_pool(self.connection, login, self._pool_size)
            return self._pools[key]


def _new_pool(connection: Connection, login: Credentials, size: int) -> Any:
    settings: dict[str, Any] = {"maxsize": size}
    if connection.server.startswith("https:"):
        settings["ssl_context"] = tls_context(login, connection.server, connection.verify)
        settings["cert_reqs"] = "CERT_REQUIRED" if connection.verify else "CERT_NONE"
        if connection.server_name:
            settings["server_hostname"] = connection.server_name
    return pool_through(connection.proxy, connection.proxy_headers, **settings)


def _explain(server: str, error: Exception) -> str:
    if "mismatch" in str(error) or "doesn't match" in str(error):
        return f"The certificate of {server} is for another name ({error}). Set tls-server-name in the kubeconfig."
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return f"The certificate of {server} is not trusted ({error}). Give the cluster's CA (ca_cert or kubeconfig)."
    return (
        f"The API server {server} cannot be reached ({error.__cause__ or error}). "
        "Check the context, the VPN or proxy, and that `kubectl version` works; then run the same command again."
    )


def _decode(data: bytes, url: str) -> Obj:
    try:
        decoded = json.loads(data)
    except ValueError:
        decoded = None
    if not isinstance(decoded, dict):
        raise KubeError(f"{url} did not answer with a JSON object. Is this the address of a Kubernetes API server?")
    return decoded


def _error(reply: Any, request: str) -> KubeError:
    try:
        status = json.loads(reply.data)
        if reply.status == 403 and 'User "system:anonymous"' in status["message"]:
            return Unauthorized(
                "The API server got no credentials. Check the context's user in the kubeconfig, or K8S_AUTH_API_KEY.",
                reply.status,
            )
        return from_reply(reply.status, status.get("reason", ""), status["message"], request)
    except (ValueError, KeyError, AttributeError, TypeError):
        text = masked(reply.data[:20_000].decode(errors="replace"))[:200].strip()
    if reply.status == 404 and text != "404 page not found":
        # A gateway's own 404 page does not say that an object is absent.
        return KubeError(f"{request} got HTTP 404 from something that is not the API server: {text}", 404)
    return from_reply(reply.status, "", text, request)


def _retry_after(reply: Any) -> float:
    value = str(reply.headers.get("Retry-After", ""))
    return min(float(value), 30.0) if value.isdigit() else 0.0
