"""Rescue Terminating volumes with `recover` and with kubernetes.core, in turn, on one lab.

PYTHONPATH=tests:collections .venv/bin/python -m bench.recover
"""

import argparse
import json
import re
import statistics
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from bench.snapshots import PEERS, install_peer
from lab import Lab, environment

PEER_PLAYBOOK = Path(__file__).with_name("recover_peer.yml")


@contextmanager
def incident(lab, count):
    """Yields a namespace whose volumes are Terminating, and checks afterwards that all were rescued."""
    with lab.scope():
        space = lab.namespace()
        claims = lab.claims(space, count, extra={"metadata": {"labels": {"bench": space}}})
        lab.api.request("DELETE", "/api/v1/persistentvolumes", labelSelector=f"bench={space}")
        time.sleep(1 + count / 200)  # The controllers' reaction to the deletion is not part of either rescue.
        yield space
        for claim in claims:
            rescued = lab.bound(space, claim.name)
            if rescued.content != claim.content or "deletionTimestamp" in rescued.pv["metadata"]:
                sys.exit(f"{claim.ref} was not rescued.")


def timed(start, while_running=None):
    began = time.monotonic()
    run = start()
    while while_running and run.process.poll() is None:
        while_running(run)
        time.sleep(0.25)
    run.process.wait()
    seconds = time.monotonic() - began
    run.wait().succeeded()
    return seconds


def empty(lab, folder):
    playbook = folder / "empty.yml"
    playbook.write_text(json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": []}]))
    return timed(lambda: lab.start_playbook(playbook, lifeboat_report=None))


def peer(lab, count):
    variables = {"ansible_python_interpreter": sys.executable, "lifeboat_report": None}
    env = {"ANSIBLE_COLLECTIONS_PATH": PEERS}
    with incident(lab, count) as space:
        return timed(lambda: lab.start_playbook(PEER_PLAYBOOK, env=env, namespace_name=space, **variables))


def ours(lab, count, while_running=None):
    with incident(lab, count) as space:
        return _recover(lab, space, while_running)


def until_retained(lab, count):
    with incident(lab, count) as space:
        version = lab.api.request("GET", "/api/v1/persistentvolumes", limit=1)["metadata"]["resourceVersion"]
        retained, moments = set(), []

        def follow():
            for event in lab.api.watch("pv", version):
                if event["object"].get("spec", {}).get("persistentVolumeReclaimPolicy") == "Retain":
                    retained.add(event["object"]["metadata"]["name"])
                if len(retained) == count:
                    return moments.append(time.monotonic())
            return None

        watcher = threading.Thread(target=follow, daemon=True)
        watcher.start()
        began = time.monotonic()
        _recover(lab, space)
        watcher.join(10)
        return moments[0] - began


def _recover(lab, space, while_running=None):
    return timed(lambda: lab.start_playbook("recover", lifeboat_namespaces=space, lifeboat_report=None), while_running)


def peak_mib(run):
    """The highest resident size that any one process of the run has had."""
    peaks = [0]
    for pid in (run.process.pid, *run.descendants()):
        with suppress(OSError, TypeError):
            peaks.append(int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]))
    return max(peaks) / 1024


def verdict(text, value, target, *, at_most):
    met = value <= target if at_most else value >= target
    print(f"{text}: {value:.2f} (target: {'at most' if at_most else 'at least'} {target}) {'met' if met else 'MISSED'}")
    return met


def small(lab, folder, rounds):
    rows = [(empty(lab, folder), ours(lab, 50), peer(lab, 50), until_retained(lab, 50)) for _ in range(rounds)]
    nothing, own, other, retained = (statistics.median(column) for column in zip(*rows, strict=True))
    print(f"Medians of {rounds} rounds, 50 volumes: empty playbook {nothing:.2f} s, recover {own:.2f} s, ", end="")
    print(f"kubernetes.core {other:.2f} s, all on Retain after {retained:.2f} s")
    return [
        verdict("Speed against kubernetes.core", other / own, 2, at_most=False),
        verdict("Time to Retain, in empty playbooks", retained / nothing, 3, at_most=True),
    ]


def large(lab, count):
    samples = []
    tenth, whole = ours(lab, count // 10), ours(lab, count, lambda run: samples.append(peak_mib(run)))
    other = peer(lab, count)
    print(f"One round: recover {tenth:.1f} s for {count // 10} volumes and {whole:.1f} s for {count}, ", end="")
    print(f"kubernetes.core {other:.1f} s for {count}")
    return [
        verdict("Speed against kubernetes.core", other / whole, 1, at_most=False),
        verdict("Cost of ten times the volumes", whole / tenth, 12, at_most=True),
        verdict("Largest process, MiB", max(samples), 300, at_most=True),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--large", type=int, default=1000, help="0 leaves the large run out")
    arguments = parser.parse_args()
    install_peer()
    environment.guard_this_process()
    with Lab() as lab:
        ours(lab, 1)  # Fills the caches of the disk and the API server.
        met = small(lab, Path(lab.folder), arguments.rounds) if arguments.rounds else []
        met += large(lab, arguments.large) if arguments.large else []
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
