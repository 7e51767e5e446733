"""A server that repeats secrets in its errors, a stand-in for the system log, and a search for what got out."""

import base64
import json
import os
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

from lab.environment import GUARD

MARK = "The gateway saw"

# Ansible writes to the system log by this one function, where it cannot import the journal's library.
_AT_START = """
import sys, syslog
import loopback_guard

def record(*arguments):
    with open({path!r}, "a") as file:
        file.write(arguments[-1] + "\\n")

loopback_guard.install()
syslog.syslog = record
sys.modules["systemd"] = None
"""


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def leaks(secrets, text):
    """The secrets that are in the text: as they are, encoded or in part."""

    def forms(secret):
        return secret, quote(secret, safe=""), encoded(secret).rstrip("="), secret[-24:]

    return sorted(secret for secret in secrets if any(form in text for form in forms(secret)))


def system_log(folder):
    """The file that takes the system log's place, and the variables that make every new Python write to it."""
    (site := folder / "site").mkdir()
    (log := folder / "syslog").touch()
    (site / "sitecustomize.py").write_text(_AT_START.format(path=str(log)))
    return log, {"PYTHONPATH": f"{site}{os.pathsep}{GUARD}"}


@contextmanager
def echoing_server(more="", reply=lambda said: {"kind": "Status", "message": said}):
    """Rejects every request, also as a proxy, and quotes its headers and body, and `more`. Yields its address."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            # Without "Bearer" or "Basic", so that nothing but the value tells that it is a secret.
            values = [value.rpartition(" ")[2] for value in self.headers.values()]
            answer = reply(f"{MARK} {' '.join(values)} {sent} {more}")
            body = (answer if isinstance(answer, str) else json.dumps(answer)).encode()
            self.send_response(400)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def kubeconfig(server, user, **cluster):
    return {
        "current-context": "echo",
        "contexts": [{"name": "echo", "context": {"cluster": "echo", "user": "echo"}}],
        "clusters": [{"name": "echo", "cluster": {"server": server, **cluster}}],
        "users": [{"name": "echo", "user": user}],
    }
