"""What diagnose costs on a large cluster, against a tenth of it. Linux only, since memory is read from /proc.

Each volume has a claim and two pods, and is Terminating with the policy Delete, so that every one is reported.
"""

import contextlib
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from bench.measure import at_most, memory_kib, under
from lab import Lab
from lab.environment import guard_this_process
from lab.storage import claim_spec
from lab.workloads import pod_template

MOST_MIB = 300
MOST_RATIO = 12
NAMESPACES = 20
RUNS = 3


@dataclass(frozen=True)
class Cost:
    seconds: float
    # All of ansible-playbook's processes together, with shared pages counted once.
    mib: float
    requests: int


def main(volumes=5000):
    guard_this_process()
    with Lab() as lab, contextlib.ExitStack() as quiet:
        namespaces = [lab.namespace(f"team-{number}") for number in range(NAMESPACES)]
        for part in ("kubelet", "provisioner", "attacher"):
            quiet.enter_context(lab.paused(part))
        # Objects are written in their final state, so nothing else competes for the processor.
        lab.control_plane.controller_manager.stop()
        lab.control_plane.scheduler.stop()
        costs, built = [], 0
        for size in (volumes // 10, volumes):
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(lambda n: _build(lab, namespaces[n % NAMESPACES], n), range(built, size)))
            built = size
            costs.append(cost := _best([_measure(lab, size) for _ in range(RUNS)]))
            print(f"{size} volumes, {2 * size} pods: {cost.seconds:.1f} s, {cost.mib:.0f} MiB, {cost.requests} calls")
        small, large = costs
        print(f"{large.requests - small.requests} more requests for {4 * (volumes - volumes // 10)} more objects")
    met = [
        at_most(MOST_RATIO, large.seconds / small.seconds, "Cost of ten times the objects"),
        under(MOST_MIB, large.mib, "All processes, MiB"),
    ]
    return 0 if all(met) else 1


def _best(costs):
    return Cost(min(c.seconds for c in costs), max(c.mib for c in costs), max(c.requests for c in costs))


def _build(lab, namespace, number):
    name, volume = f"data-{number}", f"pvc-{number:036}"
    metadata = {"name": name, "annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    spec = claim_spec("") | {"volumeName": volume}
    claim = lab.api.create(
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}, namespace
    )
    zone = {"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["lab-a"]}
    spec = {
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteOnce"],
        "persistentVolumeReclaimPolicy": "Delete",
        "claimRef": {"namespace": namespace, "name": name, "uid": claim["metadata"]["uid"]},
        "csi": {"driver": "disk.lab.example", "volumeHandle": f"disk-{number}"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [zone]}]}},
    }
    lab.api.create({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": volume}, "spec": spec})
    lab.api.patch("pvc", name, {"status": {"phase": "Bound"}}, namespace, "status")
    lab.api.patch("pv", volume, {"status": {"phase": "Bound"}}, subresource="status")
    lab.api.delete("pv", volume)
    for replica in range(2):
        pod = pod_template(f"app-{number}", name)
        pod["metadata"]["name"] = f"app-{number}-{replica}"
        # Brings a pod to the size of a real one, about 6 kB of JSON.
        pod["spec"]["containers"][0]["env"] = [{"name": f"SETTING_{n}", "value": "v" * 40} for n in range(30)]
        lab.api.create({"apiVersion": "v1", "kind": "Pod", **pod}, namespace)


def _measure(lab, size):
    started, peak = time.monotonic(), 0
    run = lab.start_playbook("diagnose", env={"ANSIBLE_CALLBACK_PLUGINS": None})
    while run.process.poll() is None:
        peak = max(peak, memory_kib(run.process.pid))
        time.sleep(0.05)
    seconds = time.monotonic() - started
    report = run.wait().succeeded().report
    assert sum(finding["code"] == "pv_terminating" for finding in report["findings"]) == size
    assert sum(len(chain["workloads"]) for chain in report["chains"]) == 2 * size
    return Cost(seconds, peak / 1024, len(lab.requests(run)))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
