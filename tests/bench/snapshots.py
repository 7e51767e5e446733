"""Snapshot 50 EBS volumes with cloud_disk_snapshot and with amazon.aws, against the same simulator in one run."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from bench import peers
from bench.measure import at_least, seconds
from lab import environment
from lab.clouds import Clouds
from lab.playbooks import Run

TARGET_RATIO = 10
OURS = [{"hosts": "localhost", "gather_facts": False, "roles": ["lifeboat.k8s.cloud_disk_snapshot"]}]


def measure(aws, folder, playbook, variable, count, env):
    """Seconds for one whole ansible-playbook run on fresh volumes, and the number of calls that it made."""
    aws.reset()
    # The peer sleeps for seconds whenever it sees a pending snapshot, which would flatter us.
    aws.delay = 0
    volumes = [aws.create_disk().id for _ in range(count)]
    variables = {variable: volumes, "ansible_python_interpreter": sys.executable, "lifeboat_report": None}
    taken = seconds(lambda: Run(folder, playbook, [], aws.env | env, variables).wait().succeeded())
    made = sorted((snapshot.disk_id, snapshot.state) for snapshot in aws.snapshots())
    if made != sorted((volume, "completed") for volume in volumes):
        sys.exit(f"{playbook} did not leave one completed snapshot of each volume.")
    return taken, len(aws.requests)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--disks", type=int, default=50)
    count = parser.parse_args().disks
    peer_name = peers.install("amazon.aws")
    environment.guard_this_process()
    with tempfile.TemporaryDirectory() as name, Clouds(Path(name) / "clouds") as clouds:
        playbook = Path(name) / "ours.yml"
        playbook.write_text(json.dumps(OURS))
        peer_playbook = Path(__file__).with_name("snapshots_peer.yml")
        ours = measure(clouds.aws, name, playbook, "lifeboat_disks", count, {})
        peer = measure(clouds.aws, name, peer_playbook, "volumes", count, peers.ENV)
    for label, (taken, calls) in (("lifeboat.k8s", ours), (peer_name, peer)):
        print(f"{label:20} {count} snapshots in {taken:6.1f} s, {calls} API calls")
    return 0 if at_least(TARGET_RATIO, peer[0] / ours[0], "Speed against amazon.aws") else 1


if __name__ == "__main__":
    sys.exit(main())
