"""Which proxy leads to a server, by the rules of Go that kubectl follows. Python's libraries have other rules."""

from __future__ import annotations

import importlib.util
import ipaddress
import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

from .._errors import BadInput, MissingLibrary


def ambient_proxy(url: str) -> str | None:
    """What HTTPS_PROXY, HTTP_PROXY and NO_PROXY say."""
    parts = urlsplit(url)
    address = _address(parts.hostname or "")
    if parts.hostname == "localhost" or (address and address.is_loopback) or is_exempt(url, _variable("no_proxy")):
        return None
    return _variable(f"{parts.scheme}_proxy") or None


def is_exempt(url: str, no_proxy: str) -> bool:
    parts = urlsplit(url)
    host, port = _host_and_port(parts.netloc.lower())
    port = port or ("443" if parts.scheme == "https" else "80")
    return any(_matches(entry.strip(), host, port) for entry in no_proxy.lower().split(","))


def pool_through(proxy: str | None, proxy_headers: Mapping[str, str], **settings: Any) -> Any:
    import urllib3

    if not proxy:
        return urllib3.PoolManager(**settings)
    try:
        address = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
        urllib3.util.parse_url(place := address.netloc.rpartition("@")[2])
    except ValueError:
        raise BadInput("The proxy's address cannot be read. It should look like http://name:3128.") from None
    user, password = (unquote(part) if part else None for part in (address.username, address.password))
    if address.scheme in ("socks5", "socks5h"):
        if importlib.util.find_spec("socks") is None:
            raise MissingLibrary("PySocks", "to use a socks5 proxy")
        from urllib3.contrib.socks import SOCKSProxyManager

        # As with kubectl, the proxy looks up the server's name.
        return SOCKSProxyManager(f"socks5h://{place}", user, password, **settings)
    if address.scheme not in ("http", "https"):
        raise BadInput(f"The proxy's scheme is {address.scheme}: only http, https and socks5 proxies are supported.")
    headers: dict[str, Any] = {**proxy_headers, **({"proxy_basic_auth": f"{user}:{password or ''}"} if user else {})}
    return urllib3.ProxyManager(
        f"{address.scheme}://{place}", proxy_headers=urllib3.make_headers(**headers), **settings
    )


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name) or ""


def _matches(entry: str, host: str, port: str) -> bool:
    if entry == "*":
        return True
    address = _address(host)
    if "/" in entry:
        try:
            return address is not None and address in ipaddress.ip_network(entry, strict=False)
        except ValueError:
            return False
    name, only_port = _host_and_port(entry)
    if not name or only_port not in ("", port):
        return False
    if address or _address(name):
        return address == _address(name)
    # With a leading dot or star, a name stands for its subdomains only.
    return host.endswith(name.removeprefix("*")) if name.startswith((".", "*.")) else f".{host}".endswith(f".{name}")


def _host_and_port(text: str) -> tuple[str, str]:
    found = re.fullmatch(r"\[(.*)\](?::(\d*))?|([^:]*):(\d*)", text)
    return (found[1] or found[3] or "", found[2] or found[4] or "") if found else (text, "")


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
