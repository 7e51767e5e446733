"""Refuses every address but loopback. Every Python process loads it at start, so it imports nothing slow."""

import errno
import sys

_CONNECTS = frozenset({"socket.connect", "socket.sendto", "socket.sendmsg"})
_LOOKUPS = frozenset({"socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr", "socket.getnameinfo"})


def is_loopback(host):
    if isinstance(host, bytes):
        host = host.decode(errors="replace")
    if host in (None, "") or host.lower() in ("localhost", "::1"):
        return True
    parts = host.removeprefix("::ffff:").split(".")
    return len(parts) == 4 and parts[0] == "127" and all(p.isascii() and p.isdigit() and int(p) < 256 for p in parts)


def check(event, arguments):
    if event in _CONNECTS:
        if not isinstance(arguments[1], tuple):  # a Unix socket, or one that is connected already
            return
        host = arguments[1][0]
    elif event in _LOOKUPS:
        host = arguments[0][0] if isinstance(arguments[0], tuple) else arguments[0]
    else:
        return
    if not isinstance(host, int) and not is_loopback(host):  # netlink addresses are numbers
        raise PermissionError(errno.EACCES, f"The lab's guard refused {host!r}: only loopback may be reached")


def install():
    if not getattr(sys, "lifeboat_lab_guard", False):
        sys.addaudithook(check)
        sys.lifeboat_lab_guard = True
