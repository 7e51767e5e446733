"""Where etcd listens and how to prove who we are, from options as people type them."""

from __future__ import annotations

import ssl
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from .._errors import BadInput

_CLIENT_PORT = 2379


@dataclass(frozen=True)
class Endpoint:
    host: str
    port: int
    tls: ssl.SSLContext | None

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'https' if self.tls else 'http'}://{host}:{self.port}"


def parse_endpoints(addresses: list[str], ca_cert: str | None, cert: str | None, key: str | None) -> list[Endpoint]:
    """An address without a scheme uses TLS if any certificate is given."""
    if not addresses:
        raise BadInput(
            "No etcd endpoint was given. Set lifeboat_etcd_endpoint to the value of the API server's --etcd-servers."
        )
    tls = _tls_context(ca_cert, cert, key)
    return [_parse(address, "https" if ca_cert or cert else "http", tls) for address in addresses]


def _parse(address: str, default_scheme: str, tls: ssl.SSLContext) -> Endpoint:
    # The address is not repeated in the message: a mistyped one may hold a password.
    problem = BadInput("lifeboat_etcd_endpoint must look like https://HOST:2379, with no user name and no path.")
    try:
        url = urlsplit(address if "://" in address else f"{default_scheme}://{address}")
        port = url.port or _CLIENT_PORT
    except ValueError as error:
        raise problem from error
    if url.scheme not in ("http", "https") or not url.hostname or url.username or url.path.strip("/") or " " in address:
        raise problem
    return Endpoint(url.hostname, port, tls if url.scheme == "https" else None)


def _tls_context(ca_cert: str | None, cert: str | None, key: str | None) -> ssl.SSLContext:
    for variable, path in (("ca_cert", ca_cert), ("cert", cert), ("key", key)):
        if path:
            _require_readable(f"lifeboat_etcd_{variable}", path)
    if key and not cert:
        raise BadInput("lifeboat_etcd_key was given without its certificate. Set lifeboat_etcd_cert too.")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if ca_cert:
            context.load_verify_locations(ca_cert)
        else:
            context.load_default_certs()
    except ssl.SSLError as error:
        raise BadInput(f"lifeboat_etcd_ca_cert ({ca_cert}) holds no certificate in PEM format.") from error
    try:
        if cert:
            # Without a password, OpenSSL would prompt for one on a terminal that nobody is watching.
            context.load_cert_chain(cert, key or None, password="")
    except ssl.SSLError as error:
        raise BadInput(
            f"lifeboat_etcd_cert ({cert}) and lifeboat_etcd_key ({key or 'not set'}) are not a PEM certificate and "
            "its unencrypted key. Use the files of the API server's --etcd-certfile and --etcd-keyfile."
        ) from error
    return context


def _require_readable(variable: str, path: str) -> None:
    if "-----BEGIN" in path:
        raise BadInput(f"{variable} takes the path of a file, not its content.")
    try:
        Path(path).open("rb").close()
    except OSError as error:
        raise BadInput(
            f"{variable} ({path}) cannot be read: {error.strerror}. The file must be on the machine that runs this "
            "task (see lifeboat_etcd_host), and on a control-plane node reading it usually needs ansible_become."
        ) from error
