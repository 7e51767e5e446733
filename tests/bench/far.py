"""`recover` as from a laptop: 80 ms on each request, and a controller-manager at its default rate."""

import argparse
import json
import statistics
import sys
import time
from collections import Counter
from contextlib import contextmanager

from bench import peers
from bench.measure import at_least, at_most, seconds
from bench.recover import incident, ours, run_peer
from lab import Lab, environment

DELAY_SECONDS = 0.08
# After a restart, the binder's allowance for a burst is full again within this time.
REFILL_SECONDS = 2


@contextmanager
def far_incident(lab, count):
    """Yields the namespace, and a proxy whose requests have the times `began` and `ended`."""

    def travel(request):
        request.began = time.monotonic()
        time.sleep(DELAY_SECONDS)

    def answered(request):
        request.ended = time.monotonic()

    with incident(lab, count) as space, lab.control_plane.default_rate(), lab.proxy() as proxy:
        proxy.on(lambda request: True, times=None, before=travel, after=answered)
        time.sleep(REFILL_SECONDS)
        yield space, proxy


def recover(lab, space, proxy):
    lab.playbook("recover", env=proxy.env, lifeboat_namespaces=space, lifeboat_report=None).succeeded()


def round_trips(requests):
    """The most requests of which each began after the one before had ended."""
    count, free_from = 0, 0
    for request in sorted(requests, key=lambda request: request.ended):
        if request.began >= free_from:
            count, free_from = count + 1, request.ended
    return count


def until_retained(requests, count):
    patches = [each for each in requests if each.method == "PATCH" and b"Retain" in each.body and each.status == 200]
    moments = {each.path: each.ended for each in reversed(patches)}
    assert len(moments) == count
    return [each for each in requests if getattr(each, "ended", float("inf")) <= max(moments.values())]


def binder_writes(lab):
    """From the API server's own counters, since the audit log leaves the controllers out."""
    counts = Counter()
    for line in lab.api.request("GET", "/metrics").splitlines():
        if line.startswith("apiserver_request_total{"):
            text, value = line.removeprefix("apiserver_request_total{").rsplit("} ", 1)
            labels = dict(pair.split("=") for pair in text.replace('"', "").split(","))
            is_status = labels["subresource"] == "status" and labels["resource"].startswith("persistentvolume")
            if (is_status and labels["verb"] == "PUT") or (labels["resource"], labels["verb"]) == ("events", "POST"):
                counts[labels["resource"]] += int(float(value))
    return counts


def counted(lab, count):
    with far_incident(lab, count) as (space, proxy):
        taken = seconds(recover, lab, space, proxy)
    print(f"{count} PVs: {taken:.1f} s, {len(proxy.requests)} requests")
    return [
        at_most(20, round_trips(until_retained(proxy.requests, count)), "Round trips until all are on Retain", aim=15),
        at_most(6, len(proxy.requests) / count, "Requests for each PV"),
    ]


def against_the_peer(lab, count, rounds):
    def timed(name, rescue):
        with far_incident(lab, count) as (space, proxy):
            before = binder_writes(lab)
            taken = seconds(rescue, space, proxy)
            writes = binder_writes(lab) - before
        print(f"{name}: {taken:.1f} s. The binder's writes for each swap: {writes.total() / count:.2f}", end=" ")
        print(json.dumps(writes, sort_keys=True))
        return taken

    own = statistics.median(timed("recover", lambda space, proxy: recover(lab, space, proxy)) for _ in range(rounds))
    other = timed("kubernetes.core", lambda space, proxy: run_peer(lab, space, proxy.env))
    return [at_least(4, other / own, f"Speed against kubernetes.core on {count} PVs", aim=6)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="of recover, against one of the peer; 0 leaves both out")
    parser.add_argument("--counted", type=int, default=300, help="PVs in the run whose requests are counted")
    arguments = parser.parse_args()
    print("The peer is", peers.install("kubernetes.core"))
    environment.guard_this_process()
    with Lab() as lab:
        ours(lab, 1)  # Fills the caches of the disk and the API server.
        met = counted(lab, arguments.counted) if arguments.counted else []
        met += against_the_peer(lab, 100, arguments.rounds) if arguments.rounds else []
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
