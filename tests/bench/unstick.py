"""What unstick costs, against the same fix by raw API calls, and for many namespaces against one.

Each namespace is held by a custom resource whose operator is gone, and its grace is over. The raw fix removes that
finalizer, annotates the namespace and polls until it is gone. Every clock starts once the namespace controller's
back-off has grown past 5 s, so that no side wins by a retry that happened to be due.
"""

import statistics
import sys
import time

from bench.measure import at_most, empty_playbook, seconds, under
from lab import Lab
from lab.environment import guard_this_process
from lab.incidents import _deletions as deletions

MANY = 20
MOST_RAW_RATIO = 2
MOST_MANY_RATIO = 3
CRDS = 150
MOST_REQUESTS = 400
GRACE_SECONDS = 30
# The controller retries about 15, 25 and 46 s after a deletion.
STUCK_SECONDS = 32


def main(runs=3):
    guard_this_process()
    met = [*(timed(runs) if runs else ()), counted()]
    return 0 if all(met) else 1


def counted():
    with Lab() as lab:
        crds = [deletions.install(lab) for _ in range(CRDS)]
        names = _stuck(lab, crds[0], 1)
        mark = lab.mark()
        _unstick(lab, names)
        assert deletions.keys_of(lab, *names) == []
        return at_most(MOST_REQUESTS, len(lab.requests(mark)), f"Requests for one namespace among {CRDS} CRDs")


def timed(runs):
    with Lab() as lab:
        crd = deletions.install(lab)
        lab.playbook("unstick", lifeboat_namespaces="warm-up").succeeded()
        samples = {"empty playbook": [], "raw API calls": [], "unstick, 1": [], f"unstick, {MANY}": []}
        for _ in range(runs):
            samples["empty playbook"].append(seconds(empty_playbook, lab))
            samples["raw API calls"].append(seconds(_by_hand, lab, crd, *_stuck(lab, crd, 1)))
            for count in (1, MANY):
                names = _stuck(lab, crd, count)
                samples[f"unstick, {count}"].append(seconds(_unstick, lab, names))
                assert deletions.keys_of(lab, *names) == []
    for name, taken in samples.items():
        print(f"{name:<16}{statistics.median(taken):5.1f} s  (from {min(taken):.1f} to {max(taken):.1f})")
    start, raw, one, many = map(statistics.median, samples.values())
    print(f"Medians of {runs} on Kubernetes {lab.version}. Both fixes wait up to 5 s for the namespace controller.")
    return [
        at_most(MOST_RAW_RATIO, one / (start + raw), "Cost against an empty playbook plus raw API calls"),
        under(MOST_MANY_RATIO, many / one, f"Cost of {MANY} namespaces against one"),
    ]


def _stuck(lab, crd, count):
    names = [lab.namespace() for _ in range(count)]
    for name in names:
        deletions.resource(lab, crd, name)
    for name in names:
        lab.api.delete(crd.name, "main", name)
        lab.api.delete("namespace", name)
    time.sleep(STUCK_SECONDS)
    return names


def _by_hand(lab, crd, name):
    lab.api.patch(crd.name, "main", {"metadata": {"finalizers": None}}, name)
    lab.api.patch("namespace", name, {"metadata": {"annotations": {"example.com/retry": "now"}}})
    lab.api.wait_gone("namespace", name)


def _unstick(lab, names):
    lab.playbook("unstick", lifeboat_namespaces=names, lifeboat_grace_seconds=GRACE_SECONDS).succeeded()


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
