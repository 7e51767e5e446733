"""Runs the real ansible-playbook, as if on a machine that has never run it before."""

import json
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from lab import environment
from lab.errors import LabError
from lab.processes import descendants, kill_tree
from lab.waiting import state_of_labs

RUN_TIMEOUT = 480


class Run:
    """One run. After `wait` or `kill` it has `rc`, `stdout`, `recap`, `report` and `results`."""

    def __init__(self, parent, playbook, arguments, env, variables):
        """In `env` and `variables`, None removes an entry."""
        self.home = Path(tempfile.mkdtemp(prefix="run-", dir=parent))
        self.rc, self.stdout, self.recap = None, "", Counter()
        variables = {"lifeboat_report": self.home / "report.json"} | variables
        self.report_path = Path(variables["lifeboat_report"] or self.home / "none")
        extra = self.home / "variables.json"
        extra.write_text(json.dumps({k: v for k, v in variables.items() if v is not None}, default=str))
        env = {name: str(value) for name, value in (self._environment() | env).items() if value is not None}
        program = shutil.which("ansible-playbook", path=env.get("PATH")) or "ansible-playbook"
        with (self.home / "output").open("wb") as output:
            self.process = subprocess.Popen(
                [program, str(playbook), "-e", f"@{extra}", *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                cwd=self.home,
                env=env,
            )

    def wait(self, timeout=RUN_TIMEOUT):
        try:
            self.rc = self.process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise LabError(
                f"The playbook still ran after {timeout} s:\n{self.kill().stdout}{state_of_labs()}"
            ) from None
        self.stdout = self.output()
        recap = Counter()
        for name, count in re.findall(r"(\w+)=(\d+)", self.stdout.partition("PLAY RECAP")[2]):
            recap[name] += int(count)
        self.recap = recap
        return self

    def kill(self):
        """SIGKILL the playbook together with its workers and modules."""
        if self.process.poll() is None:
            kill_tree(self.process.pid)
        return self.wait()

    def descendants(self):
        return descendants(self.process.pid)

    def output(self):
        """Standard output and error so far."""
        return (self.home / "output").read_text(errors="replace")

    @property
    def changed(self):
        return self._count("changed")

    @property
    def failed(self):
        return self._count("failed")

    @property
    def report(self):
        """The JSON report, or None if none was written."""
        return json.loads(self.report_path.read_text()) if self.report_path.is_file() else None

    @property
    def results(self):
        """Each task that ran: name, action, register, host and result."""
        path = self.home / "results.jsonl"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    def __getitem__(self, key):
        """A task's result, by position, by its `register` or by its name."""
        if isinstance(key, int):
            return self.results[key]["result"]
        for entry in reversed(self.results):
            if key in (entry["register"], entry["name"]):
                return entry["result"]
        raise KeyError(f"No task {key!r} ran:\n{self.stdout}")

    def succeeded(self):
        """Assert success, showing the output otherwise."""
        assert self.rc == 0, f"ansible-playbook ended with status {self.rc}:\n{self.stdout}{state_of_labs()}"
        return self

    def _count(self, name):
        # A run that died before its recap must not pass for one that changed nothing.
        assert name in self.recap, f"The run printed no recap:\n{self.stdout}"
        return self.recap[name]

    def _environment(self):
        inherited = {name: value for name, value in environment.guarded().items() if not name.startswith("ANSIBLE_")}
        return inherited | {
            "HOME": self.home,
            "LC_ALL": "C.UTF-8",
            "ANSIBLE_CONFIG": environment.ROOT / "ansible.cfg",
            "ANSIBLE_CALLBACK_PLUGINS": Path(__file__).parent / "callback",
            "ANSIBLE_NOCOLOR": "1",
            "ANSIBLE_REMOTE_TMP": self.home / "remote",  # its default follows the account, not HOME
            "LIFEBOAT_LAB_RESULTS": self.home / "results.jsonl",
        }
