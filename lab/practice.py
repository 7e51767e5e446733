"""A lab that stays up for a person to practise on. A background process owns it and takes orders on a socket."""

import itertools
import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import traceback

from filelock import FileLock, Timeout

from lab import binaries, environment, incidents
from lab.cluster import Lab
from lab.errors import LabError
from lab.overview import storage_table
from lab.waiting import wait_until


class Practice:
    def __init__(self, state):
        self._state = state.resolve()
        self._socket = self._state / "control"  # a link, since a socket's own path must be short
        self._env = self._state / "env"
        self._log = self._state / "log"

    def up(self):
        if not self._is_up():
            binaries.locate()
            self._state.mkdir(parents=True, exist_ok=True)
            self._socket.unlink(missing_ok=True)
            with self._log.open("wb") as log:
                server = subprocess.Popen(
                    [sys.executable, "-m", "lab", "--state", self._state, "serve"],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                    env=environment.guarded(os.environ | {"PYTHONPATH": str(environment.ROOT)}),
                )
            wait_until(lambda: self._socket.exists() or server.poll() is not None, "the lab to start", 600)
            if server.poll() is not None:
                raise LabError(f"The lab did not start:\n{self._log.read_text()}")
        return (
            f"{self._ask('status')}\n\n"
            f"  . {shlex.quote(os.path.relpath(self._env))}\n"
            "      points kubectl, ansible-playbook and the cloud SDKs in this shell at the lab\n"
            "  lab-disks\n      shows what is on each disk\n"
            "  make lab-down\n      stops the lab and erases it\n"
            f"  make lab-stage INCIDENT=NAME\n      stages one of these:\n\n{incidents.catalogue()}"
        )

    def down(self):
        if not self._is_up():
            return "The lab is not running."
        self._ask("down")
        wait_until(lambda: not self._is_up(), "the lab to stop")
        return "The lab is stopped."

    def stage(self, name):
        incidents.load(name)
        return self._ask("stage", name)

    def disks(self):
        return self._ask("disks")

    def serve(self):
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        with FileLock(self._state / "lock", timeout=5), Lab() as lab, socket.socket(socket.AF_UNIX) as listener:
            lab.start_clouds()
            self._env.write_text(shell_settings(lab, self._state))
            listener.bind(str(lab.folder / "control"))
            listener.listen()
            self._socket.symlink_to(lab.folder / "control")
            try:
                while self._answer(lab, listener) != "down":
                    pass
            finally:
                # The settings stay: a shell that reads them must never fall back to a real cluster.
                self._socket.unlink()

    def _is_up(self):
        if not self._state.is_dir():
            return False
        try:
            with FileLock(self._state / "lock", blocking=False):
                return False
        except Timeout:
            return True

    def _ask(self, *order):
        if not self._is_up():
            raise LabError("The lab is not running. Start it with `make lab-up`.")
        wait_until(self._socket.exists, "the lab to finish starting")
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(os.readlink(self._socket))
            connection.sendall(json.dumps(order).encode() + b"\n")
            with connection.makefile() as stream:
                succeeded, text = json.loads(stream.read() or '[false, "The lab ended without answering."]')
        if not succeeded:
            raise LabError(text)
        return text

    def _answer(self, lab, listener):
        orders = {
            "status": lambda: f"Kubernetes {lab.version} is up at {lab.server}.",
            "down": lambda: "",
            "disks": lambda: storage_table(lab),
            "stage": lambda name: stage_incident(lab, name),
        }
        connection, _ = listener.accept()
        with connection, connection.makefile() as stream:
            order, *arguments = json.loads(stream.readline() or '["status"]')
            try:
                reply = True, orders[order](*arguments)
            except LabError as error:
                reply = False, str(error)
            except Exception:  # noqa: BLE001 - one faulty incident must not end a person's lab
                reply = False, traceback.format_exc()
            try:
                connection.sendall(json.dumps(reply).encode())
            except ConnectionError:
                print(f"Nobody waited for the answer to {order}.")
        return order


def shell_settings(lab, state):
    """The text of the file that points a shell at the lab."""
    variables = environment.NO_REAL_ACCOUNTS | lab.env
    variables |= {"PYTHONPATH": environment.GUARD, "ANSIBLE_CONFIG": environment.ROOT / "ansible.cfg"}
    programs = f"{os.path.dirname(sys.executable)}:{lab.bin}"
    disks = [f"PYTHONPATH={environment.ROOT}", sys.executable, "-m", "lab", "--state", str(state)]
    lines = [
        f"for name in $(env | cut -d= -f1 | grep -E '{environment.FOREIGN}'); do unset \"$name\"; done",
        *(f"export {name}={shlex.quote(str(value))}" for name, value in variables.items()),
        f'export PATH={shlex.quote(programs)}:"$PATH"',
        f"alias lab-disks={shlex.quote(shlex.join(['env', *disks, 'disks']))}",
    ]
    return "\n".join(lines) + "\n"


def stage_incident(lab, name):
    """Build the incident in a new namespace, and return what `make lab-stage` prints."""
    incident = incidents.load(name)
    base = incident.__name__.rpartition(".")[2].replace("_", "-")
    candidates = itertools.chain([base], (f"{base}-{number}" for number in itertools.count(2)))
    namespace = lab.namespace(next(free for free in candidates if not lab.api.get("namespace", free)))
    command = incident.stage(lab, namespace)
    state = storage_table(lab, namespace)
    return f"{incident.__doc__.strip()}\n\nIn namespace {namespace}:\n{state}\n\nTo repair it:\n  {command}"
