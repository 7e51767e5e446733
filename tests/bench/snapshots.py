"""Snapshot 50 EBS volumes with cloud_disk_snapshot and with amazon.aws, against the same simulator in one run.

PYTHONPATH=tests:collections .venv/bin/python -m bench.snapshots
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from lab import environment
from lab.clouds import Clouds
from lab.playbooks import Run

PEER_PACKAGE = "ansible==12.3.0"
PEERS = environment.ROOT / "build" / "peers"
PEER_COLLECTION = PEERS / "ansible_collections" / "amazon" / "aws"
TARGET_RATIO = 10
OURS = [{"hosts": "localhost", "gather_facts": False, "roles": ["lifeboat.k8s.cloud_disk_snapshot"]}]


def install_peer():
    """Returns the version of amazon.aws."""
    if not PEER_COLLECTION.is_dir():
        options = ["--quiet", "--no-deps", "--no-compile", "--target", PEERS]
        subprocess.run([sys.executable, "-m", "pip", "install", *options, PEER_PACKAGE], check=True)
    return json.loads((PEER_COLLECTION / "MANIFEST.json").read_text())["collection_info"]["version"]


def measure(aws, folder, playbook, variable, count, env):
    """Seconds for one whole ansible-playbook run on fresh volumes, and the number of calls that it made."""
    aws.reset()
    # The peer sleeps for seconds whenever it sees a pending snapshot, which would flatter us.
    aws.delay = 0
    volumes = [aws.create_disk().id for _ in range(count)]
    variables = {variable: volumes, "ansible_python_interpreter": sys.executable, "lifeboat_report": None}
    started = time.monotonic()
    Run(folder, playbook, [], aws.env | env, variables).wait().succeeded()
    seconds = time.monotonic() - started
    made = sorted((snapshot.disk_id, snapshot.state) for snapshot in aws.snapshots())
    if made != sorted((volume, "completed") for volume in volumes):
        sys.exit(f"{playbook} did not leave one completed snapshot of each volume.")
    return seconds, len(aws.requests)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--disks", type=int, default=50)
    count = parser.parse_args().disks
    version = install_peer()
    environment.guard_this_process()
    with tempfile.TemporaryDirectory() as name, Clouds(Path(name) / "clouds") as clouds:
        playbook = Path(name) / "ours.yml"
        playbook.write_text(json.dumps(OURS))
        peer_playbook = Path(__file__).with_name("snapshots_peer.yml")
        ours = measure(clouds.aws, name, playbook, "lifeboat_disks", count, {})
        peer = measure(clouds.aws, name, peer_playbook, "volumes", count, {"ANSIBLE_COLLECTIONS_PATH": PEERS})
    for label, (seconds, calls) in (("lifeboat.k8s", ours), (f"amazon.aws {version}", peer)):
        print(f"{label:20} {count} snapshots in {seconds:6.1f} s, {calls} API calls")
    ratio = peer[0] / ours[0]
    print(f"{ratio:.1f} times faster; the target is {TARGET_RATIO}")
    return 0 if ratio >= TARGET_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
