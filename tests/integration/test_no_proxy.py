"""HTTPS_PROXY and NO_PROXY choose the same way as in the real kubectl.

The servers' port does not exist, so kubectl gives up on a direct connection before it looks up or dials anything.
The proxy is on loopback, and forwards nothing.
"""

import socketserver
import subprocess
import threading

import pytest

from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.proxy import ambient_proxy
from lab import binaries

NAME, V4, V6 = "api.corp.invalid", "192.0.2.7", "[2001:db8::7]"
DIRECT = [
    *((NAME, entry) for entry in ("*", "a, * ,b", "*.corp.invalid", ".corp.invalid", "corp.invalid", NAME.upper())),
    *((NAME, entry) for entry in (f"{NAME}:99999", "*.corp.invalid:99999", f"10.0.0.0/8,,bad/entry, {NAME} ")),
    *((V4, entry) for entry in ("*", V4, f"{V4}:99999", "192.0.2.0/24", "192.0.2.9/24")),
    *((V6, entry) for entry in ("2001:db8::/32", "2001:DB8:0::7", f"{V6}:99999")),
    *((host, "") for host in ("localhost", "127.0.0.2", "[::1]")),
]
PROXIED = [
    *((NAME, entry) for entry in ("", "orp.invalid", f".{NAME}", f"*.{NAME}", f"{NAME}:443", "*corp.invalid", "api.*")),
    *((NAME, entry) for entry in (f"other {NAME}", f"https://{NAME}", "0.0.0.0/0")),
    *((V4, entry) for entry in (f"{V4}:443", "192.0.3.0/24", "192.0.2.*", "::/0")),
    *((V6, entry) for entry in ("2001:db9::/32", f"{V6}:443", "0.0.0.0/0")),
]


@pytest.fixture(scope="module")
def proxy():
    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(4096)
            self.request.sendall(b"HTTP/1.1 403 Reached the proxy\r\n\r\n")

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"127.0.0.1:{server.server_address[1]}"
        server.shutdown()


def proxied_by_kubectl_and_us(host, variables, monkeypatch):
    url = f"https://{host}:99999"
    command = [binaries.locate(None) / "kubectl", "--server", url, "--token", "none", "get", "--raw", "/"]
    said = subprocess.run(command, env=variables, capture_output=True, text=True, check=False).stderr
    assert "Reached the proxy" in said or "invalid port" in said, said
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return "Reached the proxy" in said, ambient_proxy(url) is not None


@pytest.mark.parametrize(("host", "entry"), DIRECT + PROXIED)
def test_each_form_of_no_proxy(host, entry, proxy, monkeypatch):
    expected = (host, entry) in PROXIED
    assert proxied_by_kubectl_and_us(host, {"HTTPS_PROXY": proxy, "NO_PROXY": entry}, monkeypatch) == (expected,) * 2


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ({"https_proxy": None}, True),
        ({"HTTP_PROXY": None, "ALL_PROXY": None}, False),
        ({"https_proxy": None, "no_proxy": "*", "NO_PROXY": ""}, False),
        ({"https_proxy": None, "no_proxy": "*", "NO_PROXY": "other"}, True),
    ],
)
def test_which_variable_wins(names, expected, proxy, monkeypatch):
    variables = {name: proxy if value is None else value for name, value in names.items()}
    assert proxied_by_kubectl_and_us(NAME, variables, monkeypatch) == (expected,) * 2
