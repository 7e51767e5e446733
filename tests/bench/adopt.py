"""Adopt 200 disks in an account of 5,000, on each cloud's simulator: the cloud calls, and the peak memory."""

import argparse
import math
import sys
import time

from bench.measure import at_most, memory_kib, under
from lab import Lab, environment
from lab.clouds.builder import left_behind

KINDS = {"aws": "ebs", "gcp": "gce", "azure": "azure"}
PAGE_SIZES = {"aws": 500, "gcp": 500, "azure": 1000}
TARGET_MIB = 300


def measure(name, adopted, total):
    with Lab() as lab:
        cloud = lab.clouds[name]
        lab.storage_class(KINDS[name])
        # The others are marked too, so that no filter could leave them out.
        disks = [left_behind(cloud, "shop" if n < adopted else f"other-{n % 50}", f"data-{n}") for n in range(total)]
        started, peak = time.monotonic(), 0
        # This measures the search. A disk with no record would also get a snapshot, at a few calls each.
        variables = {"lifeboat_namespaces": "shop", "lifeboat_snapshot": False}
        run = lab.start_playbook("adopt", env={"ANSIBLE_CALLBACK_PLUGINS": None}, **variables)
        while run.process.poll() is None:
            peak = max(peak, memory_kib(run.process.pid))
            time.sleep(0.05)
        seconds = time.monotonic() - started
        run.wait().succeeded()
        if [lab.content("shop", f"data-{n}") for n in range(adopted)] != [disk.content for disk in disks[:adopted]]:
            sys.exit(f"On {name}, a PVC is not on its own disk.")
        return sum(request.operation != "token" for request in cloud.requests), peak / 1024, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--disks", type=int, default=200)
    parser.add_argument("--account", type=int, default=5000)
    parser.add_argument("clouds", nargs="*", default=list(KINDS))
    arguments = parser.parse_args()
    environment.guard_this_process()
    met = []
    for name in arguments.clouds:
        calls, mib, seconds = measure(name, arguments.disks, arguments.account)
        print(f"{name}: {arguments.disks} of {arguments.account} disks in {seconds:.1f} s")
        pages = math.ceil(arguments.account / PAGE_SIZES[name])
        met.append(at_most(pages + 1, calls, f"{name}: cloud calls, for {pages} pages of disks and one of snapshots"))
        met.append(under(TARGET_MIB, mib, f"{name}: peak MiB of the whole playbook"))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
