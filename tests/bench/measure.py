"""What the benchmarks share: a clock, the empty playbook that they compare with, and the verdict on a target."""

import json
import re
import time
from pathlib import Path


def seconds(action, *arguments):
    started = time.monotonic()
    action(*arguments)
    return time.monotonic() - started


def empty_playbook(lab):
    """A play with no task, which costs only Ansible's own start."""
    playbook = lab.folder / "empty.yml"
    playbook.write_text(json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": []}]))
    lab.playbook(playbook, lifeboat_report=None).succeeded()


def at_most(target, value, label, aim=None):
    """A missed target fails the benchmark. A missed aim is only reported."""
    return _verdict(value <= target, f"{label}: {value:.2f} (target: at most {target})", aim, aim and value <= aim)


def under(target, value, label):
    return _verdict(value < target, f"{label}: {value:.2f} (target: under {target})")


def at_least(target, value, label, aim=None):
    return _verdict(value >= target, f"{label}: {value:.2f} (target: at least {target})", aim, aim and value >= aim)


def _verdict(met, text, aim=None, is_reached=False):
    further = f"; the aim of {aim} is {'reached' if is_reached else 'MISSED'}" if aim else ""
    print(text, ("met" if met else "MISSED") + further)
    return met


def memory_kib(pid):
    """The proportional set size of a process and its descendants."""
    folder = Path(f"/proc/{pid}")
    try:
        own = re.search(r"^Pss: +(\d+)", (folder / "smaps_rollup").read_text(), re.MULTILINE)
        children = [child for file in folder.glob("task/*/children") for child in file.read_text().split()]
    except OSError:  # It has just ended.
        return 0
    return (int(own[1]) if own else 0) + sum(map(memory_kib, children))
