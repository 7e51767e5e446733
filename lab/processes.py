"""Child processes that cannot outlive their parent, and ports that no other lab takes."""

import contextlib
import os
import random
import signal
import socket
import subprocess
from pathlib import Path

from filelock import FileLock, Timeout

from lab.binaries import cache_folder
from lab.errors import LabError

# The shell leaves a watcher on our pipe. When we die, however we die, the pipe closes and it ends its own group.
_TETHER = 'exec 3<&0; (read -r _ <&3; kill -9 0) & exec "$@" 3<&- </dev/null'


class Port:
    """A loopback port, reserved even while its server restarts.

    It lies below the range that the kernel hands to clients, and a lock keeps other labs off it.
    """

    def __init__(self):
        locks = cache_folder() / "ports"
        locks.mkdir(parents=True, exist_ok=True)
        for self.number in random.SystemRandom().sample(range(21000, 22000), 1000):
            self._lock = FileLock(locks / str(self.number), thread_local=False)
            try:
                self._lock.acquire(blocking=False)
                with socket.socket() as trial:
                    trial.bind(("127.0.0.1", self.number))
            except (Timeout, OSError):
                self._lock.release()
            else:
                return
        raise LabError("No loopback port from 21000 to 21999 is free.")

    def release(self):
        self._lock.release()


class Daemon:
    def __init__(self, command, log, env=None):
        self.command = [str(word) for word in command]
        self.log = log
        self._env = {"GOGC": "200", "PATH": os.defpath} | (env or {})
        self._process = None

    def start(self):
        if self._process:
            return
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", _TETHER, "lab", *self.command],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
                env=self._env,
            )

    def stop(self):
        if process := self._process:
            self._process = None
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.stdin.close()
            process.wait()

    def require_alive(self):
        if self._process and self._process.poll() is not None:
            tail = "\n".join(self.log.read_text(errors="replace").splitlines()[-15:])
            raise LabError(f"{self.command[0]} ended with status {self._process.returncode}:\n{tail}")


def parents():
    """The parent of every living process. Small Linux images have no `ps`."""
    rows = []
    if Path("/proc/self/stat").exists():
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError):  # it ended meanwhile
                stat = Path("/proc", pid, "stat").read_text(errors="replace")
                rows.append((pid, *stat.rpartition(")")[2].split()[:2]))
    else:
        table = subprocess.check_output(["ps", "-A", "-o", "pid=", "-o", "stat=", "-o", "ppid="], text=True)
        rows = [line.split() for line in table.splitlines()]
    return {int(pid): int(parent) for pid, state, parent in rows if not state.startswith("Z")}


def descendants(pid):
    """The processes below `pid`, whatever session they moved to."""
    children = {}
    for child, parent in parents().items():
        children.setdefault(parent, []).append(child)
    found = list(children.get(pid, []))
    for child in found:
        found.extend(children.get(child, []))
    return found


def signal_all(pids, number):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def kill_tree(pid):
    """Freeze first, so that nothing forks or is orphaned between listing and killing."""
    frozen, fresh = set(), {pid}
    while fresh:
        signal_all(fresh, signal.SIGSTOP)
        frozen |= fresh
        fresh = set(descendants(pid)) - frozen
    signal_all(frozen, signal.SIGKILL)
