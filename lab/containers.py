"""Runs the real command of a pod whose image is Debian's, with the host's own tools, on the lab's folders.

There is no mount namespace. An argument that is a mount path, or the termination log, is replaced by what is there.
"""

import os
import re
import signal
import subprocess
import tempfile
from pathlib import Path

from lab.nodes import now

_MESSAGE_BYTES, _LOG_BYTES, _LOG_LINES = 4096, 2048, 80


class FailedMount(Exception):
    """A volume cannot be set up. A kubelet says so in an event, and tries again."""


def is_run(pod):
    return all(_repository(each["image"]) == "debian" and "command" in each for each in pod["spec"]["containers"])


def _repository(image):
    return image.rpartition("/")[2].partition(":")[0]


class Containers:
    """The processes of one pod."""

    def __init__(self, pod, folders, scratch, programs=None):
        """`folders` has each volume's folder, by its name. `programs` is a folder that comes first in PATH."""
        scratch.mkdir(parents=True, exist_ok=True)
        self._scratch = tempfile.TemporaryDirectory(dir=scratch)
        self._specs = {each["name"]: each for each in pod["spec"]["containers"]}
        self._started_at, self._ended = now(), {}
        path = os.pathsep.join(map(str, filter(None, [programs, os.defpath])))
        self._processes = {name: self._start(spec, folders, path) for name, spec in self._specs.items()}

    def states(self):
        """Each container's `state`, by its name."""
        for name, process in self._processes.items():
            if name not in self._ended and process.poll() is not None:
                self._ended[name] = {"terminated": self._termination(name, process.returncode)}
        return {name: self._ended.get(name) or {"running": {"startedAt": self._started_at}} for name in self._specs}

    def kill(self):
        for process in self._processes.values():
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    def remove(self):
        self.kill()
        self._scratch.cleanup()

    def _file(self, name, suffix):
        return Path(self._scratch.name, f"{name}.{suffix}")

    def _start(self, spec, folders, path):
        message = self._file(spec["name"], "message")
        message.touch()
        places = {mount["mountPath"]: folders[mount["name"]] for mount in spec.get("volumeMounts", [])}
        places[spec["terminationMessagePath"]] = message
        env = {each["name"]: each.get("value", "") for each in spec.get("env", [])}
        command = [str(places.get(word) or _expanded(word, env)) for word in (*spec["command"], *spec.get("args", []))]
        with self._file(spec["name"], "log").open("wb") as log:
            return subprocess.Popen(
                command,
                cwd=self._scratch.name,
                env={"PATH": path, **env},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    def _termination(self, name, status):
        code = 128 - status if status < 0 else status
        message = self._file(name, "message").read_bytes()[-_MESSAGE_BYTES:]
        if code and not message and self._specs[name]["terminationMessagePolicy"] == "FallbackToLogsOnError":
            lines = self._file(name, "log").read_bytes().splitlines(keepends=True)
            message = b"".join(lines[-_LOG_LINES:])[-_LOG_BYTES:]
        ended = {"exitCode": code, "reason": "Error" if code else "Completed", "finishedAt": now()}
        return ended | {"startedAt": self._started_at, "message": message.decode(errors="replace")}


def _expanded(word, env):
    """A kubelet replaces $(NAME) by the container's variable if it has one, and $$ by $."""
    return re.sub(r"\$\$|\$\(([^)]*)\)", lambda found: "$" if found[0] == "$$" else env.get(found[1], found[0]), word)
