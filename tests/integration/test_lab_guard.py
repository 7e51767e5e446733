"""The guard is tested by raising audit events only: no packet is ever aimed at another host."""

import subprocess
import sys

import pytest

from lab import environment

pytestmark = pytest.mark.core(order=18)


def events(host):
    return [
        ("socket.connect", None, (host, 443)),
        ("socket.sendto", None, (host, 53)),
        ("socket.getaddrinfo", host, 443, 0, 0, 0),
        ("socket.gethostbyname", host),
    ]


@pytest.mark.parametrize("host", ["192.0.2.1", "2001:db8::1", "example.invalid", "127.0.0.1.invalid", b"192.0.2.1"])
def test_other_hosts_are_refused_in_pytest(host):
    for event in events(host):
        with pytest.raises(PermissionError, match="only loopback"):
            sys.audit(*event)


@pytest.mark.parametrize("host", ["127.0.0.1", "127.96.0.7", "localhost", "::1"])
def test_loopback_is_allowed(host):
    assert [sys.audit(*event) for event in events(host)] == [None] * 4


def test_child_processes_are_guarded():
    script = "import sys; sys.audit('socket.connect', None, '/a/unix/socket'); sys.audit('socket.gethostbyname', 'x')"
    child = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert "refused 'x'" in child.stderr


def test_real_credentials_and_proxies_are_dropped():
    real = ["AWS_PROFILE", "https_proxy", "HTTP_PROXY", "K8S_AUTH_HOST", "KUBECONFIG", "GOOGLE_APPLICATION_CREDENTIALS"]
    safe = environment.guarded(dict.fromkeys([*real, "AZURE_SECRET", "LANG"], "real"))
    assert [name for name, value in safe.items() if value == "real"] == ["LANG"]
