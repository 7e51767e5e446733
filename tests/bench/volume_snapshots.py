"""Take 50 VolumeSnapshots with protect, and with a kubernetes.core loop that waits for each, on one lab in one run."""

import argparse
import sys
from pathlib import Path

from bench import peers
from bench.measure import at_least, seconds
from lab import Lab, environment

TARGET_RATIO = 5
PEER = Path(__file__).with_name("volume_snapshots_peer.yml")


def measure(lab, count, playbook, variables, env):
    """Seconds for one whole ansible-playbook run on fresh PVCs, and the number of requests that it made."""
    with lab.scope():
        namespace = lab.namespace()
        claims = lab.claims(namespace, count)
        lab.snapshotter.erase()
        mark, variables = lab.mark(), variables(namespace, [claim.name for claim in claims])
        variables |= {"ansible_python_interpreter": sys.executable, "lifeboat_report": None}
        taken = seconds(lambda: lab.playbook(playbook, env=env, **variables).succeeded())
        ready = [each for each in lab.api.list("volumesnapshot", namespace) if each["status"]["readyToUse"]]
        if len(ready) != count or sorted(lab.snapshotter.stored().values()) != sorted(c.content for c in claims):
            sys.exit(f"{playbook} did not leave one ready snapshot of each PVC.")
        return taken, len(lab.requests(mark))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--claims", type=int, default=50)
    count = parser.parse_args().claims
    peer_name = peers.install("kubernetes.core")
    environment.guard_this_process()
    with Lab() as lab:
        lab.snapshotter.add_class(default=True)
        ours = measure(lab, count, "protect", lambda namespace, _: {"lifeboat_namespaces": namespace}, {})
        peer = measure(lab, count, PEER, lambda namespace, names: {"space": namespace, "claims": names}, peers.ENV)
    for label, (taken, requests) in (("lifeboat.k8s", ours), (peer_name, peer)):
        print(f"{label:24} {count} VolumeSnapshots in {taken:6.1f} s, {requests} requests")
    return 0 if at_least(TARGET_RATIO, peer[0] / ours[0], "Speed against kubernetes.core") else 1


if __name__ == "__main__":
    sys.exit(main())
