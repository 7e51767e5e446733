"""Runs awx/setup.yml, with the real awx.awx, against the stand-in for AWX."""

import contextlib
import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

from awx_server import Awx, Rejected
from project import fresh_environment, prepared

from lab.environment import ROOT

PROJECT_URL = "https://git.example.com/lifeboat.git"


def new_awx(project=ROOT):
    """An AWX as it is installed, with three credentials of the user's. PROJECT_URL holds the folder `project`."""
    awx = Awx()
    galaxy = awx.add("credentials", name="Ansible Galaxy", kind="galaxy_api_token")
    default = awx.add("organizations", name="Default", galaxy_credentials=[galaxy["id"]])
    for name in ("prod", "reader"):
        awx.add("credentials", name=name, organization=default["id"])
    awx.add("credentials", name="personal", kind="aws")
    awx.repositories[PROJECT_URL] = project
    return awx


def run_setup(awx, home, collection=ROOT, env=None, **settings):
    """Return the completed ansible-playbook."""
    settings = {"awx_project_url": PROJECT_URL, "awx_image": "lifeboat-ee"} | settings
    command = ["ansible-playbook", str(collection / "awx/setup.yml"), "-e", json.dumps(settings)]
    env = (env or fresh_environment(home)) | {"ANSIBLE_COLLECTIONS_PATH": str(prepared("awx"))}
    with serving(awx) as address:
        env |= {"CONTROLLER_HOST": address, "CONTROLLER_OAUTH_TOKEN": "dummy", "ANSIBLE_PIPELINING": "1"}
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.run(command, cwd=home, env=env, text=True, check=False, **streams)


def set_up(*arguments, **settings):
    """Like `run_setup`, but it must succeed. Return its output."""
    ended = run_setup(*arguments, **settings)
    assert ended.returncode == 0, ended.stdout
    return ended.stdout


@contextlib.contextmanager
def serving(awx):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url, size = urlsplit(self.path), int(self.headers.get("Content-Length", 0))
            body = json.loads(self.rfile.read(size) or "{}")
            try:
                status, reply = awx.answer(self.command, url.path, dict(parse_qsl(url.query)), body)
            except Rejected as rejected:
                status, reply = rejected.status, rejected.body
            self.send_response(status)
            self.end_headers()
            self.wfile.write(b"" if reply is None else json.dumps(reply).encode())

        do_POST = do_PATCH = do_GET

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
