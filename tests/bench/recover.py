"""Rescue Terminating volumes with `recover` and with kubernetes.core, in turn, on one lab."""

import argparse
import re
import statistics
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from bench import peers
from bench.measure import at_least, at_most, empty_playbook, seconds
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


def run_peer(lab, space, env=None):
    variables = {"ansible_python_interpreter": sys.executable, "lifeboat_report": None}
    lab.playbook(PEER_PLAYBOOK, env=peers.ENV | (env or {}), namespace_name=space, **variables).succeeded()


def peer(lab, count):
    with incident(lab, count) as space:
        return seconds(run_peer, lab, space)


def ours(lab, count, while_running=None):
    with incident(lab, count) as space:
        return seconds(_recover, lab, space, while_running)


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
    run = lab.start_playbook("recover", lifeboat_namespaces=space, lifeboat_report=None)
    while while_running and run.process.poll() is None:
        while_running(run)
        time.sleep(0.25)
    run.wait().succeeded()


def peak_mib(run):
    """The highest resident size that any one process of the run has had."""
    peaks = [0]
    for pid in (run.process.pid, *run.descendants()):
        with suppress(OSError, TypeError):
            peaks.append(int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]))
    return max(peaks) / 1024


def small(lab, rounds):
    rows = [
        (seconds(empty_playbook, lab), ours(lab, 50), peer(lab, 50), until_retained(lab, 50)) for _ in range(rounds)
    ]
    nothing, own, other, retained = (statistics.median(column) for column in zip(*rows, strict=True))
    print(f"Medians of {rounds} rounds, 50 volumes: empty playbook {nothing:.2f} s, recover {own:.2f} s, ", end="")
    print(f"kubernetes.core {other:.2f} s, all on Retain after {retained:.2f} s")
    return [
        at_least(2, other / own, "Speed against kubernetes.core", aim=2.5),
        at_most(3, retained / nothing, "Time to Retain, in empty playbooks"),
    ]


def large(lab, count):
    samples = []
    tenth, whole = ours(lab, count // 10), ours(lab, count, lambda run: samples.append(peak_mib(run)))
    other = peer(lab, count)
    print(f"One round: recover {tenth:.1f} s for {count // 10} volumes and {whole:.1f} s for {count}, ", end="")
    print(f"kubernetes.core {other:.1f} s for {count}")
    return [
        at_least(1, other / whole, "Speed against kubernetes.core"),
        at_most(12, whole / tenth, "Cost of ten times the volumes"),
        at_most(300, max(samples), "Largest process, MiB"),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--large", type=int, default=1000, help="0 leaves the large run out")
    arguments = parser.parse_args()
    print("The peer is", peers.install("kubernetes.core"))
    environment.guard_this_process()
    with Lab() as lab:
        ours(lab, 1)  # Fills the caches of the disk and the API server.
        met = small(lab, arguments.rounds) if arguments.rounds else []
        met += large(lab, arguments.large) if arguments.large else []
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
