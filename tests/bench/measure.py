"""What the benchmarks share: a clock, the empty playbook that they compare with, and the verdict on a target."""

import json
import time


def seconds(action, *arguments):
    started = time.monotonic()
    action(*arguments)
    return time.monotonic() - started


def empty_playbook(lab):
    """A play with no task, which costs only Ansible's own start."""
    playbook = lab.folder / "empty.yml"
    playbook.write_text(json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": []}]))
    lab.playbook(playbook, lifeboat_report=None).succeeded()


def at_most(target, value, label):
    return _verdict(value <= target, f"{label}: {value:.2f} (target: at most {target})")


def under(target, value, label):
    return _verdict(value < target, f"{label}: {value:.2f} (target: under {target})")


def at_least(target, value, label):
    return _verdict(value >= target, f"{label}: {value:.2f} (target: at least {target})")


def _verdict(met, text):
    print(text, "met" if met else "MISSED")
    return met
