"""HTTP to the API server: connections, timeouts, retries and throttling."""

from __future__ import annotations

import importlib.util
import json
import random
import ssl
import threading
import time
import urllib.request
import warnings
from collections.abc import Callable, Mapping
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import SplitResult, unquote, urlencode, urlsplit

from .._errors import BadInput, MissingLibrary
from .connection import Connection
from .errors import KubeError, Unauthorized, Unreachable, from_reply
from .login import Credentials
from .objects import Obj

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
        self._pools: dict[tuple[str | None, ...], Any] = {}
        self._lock = threading.Lock()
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
    ) -> Obj:
        url = self.connection.server + path + (f"?{urlencode(query)}" if query else "")
        payload = None if body is None else json.dumps(body).encode()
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
                if reply.status < 300:
                    return _decode(reply.data, url)
                error = _error(reply, f"{method} {path}")
                if not retry or time.monotonic() > deadline or not self._is_passing(error, attempt):
                    raise error
                pause = max(pause, _retry_after(reply))
            time.sleep(pause)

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

    def _send(self, method: str, url: str, payload: bytes | None, extra: Mapping[str, str], login: Credentials) -> Any:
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
                method, url, body=payload, headers=headers, timeout=timeout, retries=False, redirect=False
            )
        except urllib3.exceptions.HTTPError as error:
            raise Unreachable(_explain(self.connection.server, error)) from error
        self._has_answered = True
        if date := reply.headers.get("Date"):
            offset = parsedate_to_datetime(date).timestamp() + 0.5 - time.time()
            self._clock_offset = offset if abs(offset) > 2 else 0.0
        return reply

    def _pool(self, login: Credentials) -> Any:
        key = (login.ca_file, login.cert_file, login.key_file)
        with self._lock:
            if key not in self._pools:
                self._pools[key] = _new_pool(self.connection, login, self._pool_size)
            return self._pools[key]


def _new_pool(connection: Connection, login: Credentials, size: int) -> Any:
    import urllib3

    settings: dict[str, Any] = {"maxsize": size}
    if connection.server.startswith("https:"):
        settings["ssl_context"] = _tls_context(connection, login)
        settings["cert_reqs"] = "CERT_REQUIRED" if connection.verify else "CERT_NONE"
        if connection.server_name:
            settings["server_hostname"] = connection.server_name
    proxy = _proxy_for(connection)
    if not proxy:
        return urllib3.PoolManager(**settings)
    address = urlsplit(proxy)
    if address.scheme in ("socks5", "socks5h"):
        return _socks_pool(address, settings)
    if address.scheme not in ("http", "https"):
        raise BadInput(f"The proxy's scheme is {address.scheme}: only http, https and socks5 proxies are supported.")
    header_options: dict[str, Any] = dict(connection.proxy_headers)
    if address.username:
        header_options["proxy_basic_auth"] = f"{unquote(address.username)}:{unquote(address.password or '')}"
    bare = f"{address.scheme}://{address.netloc.rpartition('@')[2]}"
    return urllib3.ProxyManager(bare, proxy_headers=urllib3.make_headers(**header_options), **settings)


def _socks_pool(address: SplitResult, settings: Mapping[str, Any]) -> Any:
    if importlib.util.find_spec("socks") is None:
        raise MissingLibrary("PySocks", "to use a socks5 proxy")
    from urllib3.contrib.socks import SOCKSProxyManager

    login = [unquote(part) if part else None for part in (address.username, address.password)]
    # As with kubectl, the proxy looks up the server's name.
    return SOCKSProxyManager(f"socks5h://{address.netloc.rpartition('@')[2]}", login[0], login[1], **settings)


def _tls_context(connection: Connection, login: Credentials) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=login.ca_file)
        if login.cert_file:
            context.load_cert_chain(login.cert_file, login.key_file)
    except OSError as error:
        raise BadInput(f"The CA or client certificate for {connection.server} cannot be used: {error}") from error
    # Python 3.13's strict mode rejects the CAs of older clusters, which kubectl accepts.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not connection.verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        warnings.filterwarnings("ignore", message="Unverified HTTPS request")
    return context


def _proxy_for(connection: Connection) -> str | None:
    server = urlsplit(connection.server)
    if connection.no_proxy and _is_exempt(server.hostname or "", connection.no_proxy):
        return None
    if connection.proxy:
        return _with_scheme(connection.proxy)
    ambient = urllib.request.getproxies_environment()
    if _is_exempt(server.hostname or "", f"localhost,127.0.0.0/8,::1,{ambient.get('no', '')}"):
        return None
    return _with_scheme(ambient[server.scheme]) if server.scheme in ambient else None


def _with_scheme(proxy: str) -> str:
    return proxy if "://" in proxy else f"http://{proxy}"


def _is_exempt(host: str, no_proxy: str) -> bool:
    from requests.utils import should_bypass_proxies  # Knows suffixes and networks; comes with kubernetes.

    return bool(should_bypass_proxies(f"https://{f'[{host}]' if ':' in host else host}/", no_proxy))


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
        text = reply.data[:200].decode(errors="replace").strip()
    if reply.status == 404 and text != "404 page not found":
        # A gateway's own 404 page does not say that an object is absent.
        return KubeError(f"{request} got HTTP 404 from something that is not the API server: {text}", 404)
    return from_reply(reply.status, "", text, request)


def _retry_after(reply: Any) -> float:
    value = str(reply.headers.get("Retry-After", ""))
    return min(float(value), 30.0) if value.isdigit() else 0.0
