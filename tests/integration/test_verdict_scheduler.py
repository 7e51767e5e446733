"""The verdict on generated pods, PVCs and nodes, against what the real scheduler does with those pods."""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from verdicts import diagnose

from lab import drivers, wait_until
from lab.examples import manifest
from lab.storage import claim_spec
from lab.workloads import pod_template

ZONES = ["lab-a", "lab-b", "lab-c", "lab-empty"]
LABELS = {"pool": ["db", "web"], "cores": ["4", "16", "64"]}
TAINTS = [
    {"key": key, "value": value, "effect": effect}
    for key, value in (("dedicated", "db"), ("dedicated", "gpu"), ("spot", ""))
    for effect in ("NoSchedule", "NoExecute", "PreferNoSchedule")
]
NODES = [f"generated-{number}" for number in range(9)]
HOSTNAME = "kubernetes.io/hostname"
# The findings that the verdict reaches by its own reasoning, and not by quoting the scheduler.
REASONED = ("affinity_conflict", "placement_conflict")


def add_node(lab, rng, name):
    labels = {key: rng.choice(values) for key, values in LABELS.items() if rng.random() < 0.8}
    lab.nodes.add(name, rng.choice(ZONES[:-1]), labels)
    if rng.random() < 0.15:
        lab.nodes.set_ready(name, False)
    else:
        spec = {"taints": rng.sample(TAINTS, rng.choice([0, 0, 1])), "unschedulable": rng.random() < 0.1}
        lab.api.patch("node", name, {"spec": spec})


def generate_expression(rng):
    operator = rng.choice(["In", "In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"])
    if operator in ("Gt", "Lt"):
        return {"key": "cores", "operator": operator, "values": ["16"]}
    key, values = rng.choice([*LABELS.items(), (drivers.ZONE_LABEL, ZONES)])
    return {"key": key, "operator": operator} | ({} if "Exist" in operator else {"values": rng.sample(values, 1)})


def generate_term(rng):
    term = {"matchExpressions": [generate_expression(rng) for _ in range(rng.choice([0, 1, 1, 1, 2]))]}
    if rng.random() < 0.2:
        field = {"key": "metadata.name", "operator": rng.choice(["In", "NotIn"]), "values": [rng.choice(NODES)]}
        term["matchFields"] = [field]
    return term


def generate_toleration(rng):
    taint = rng.choice([*TAINTS, {"key": "node.kubernetes.io/unschedulable", "value": "", "effect": "NoSchedule"}])
    effect = {"effect": taint["effect"]} if rng.random() < 0.5 else {}
    return {"key": taint["key"], **effect} | rng.choice([{"operator": "Exists"}, {"value": taint["value"]}])


def generate_constraints(rng):
    spec = {"tolerations": [generate_toleration(rng) for _ in range(rng.choice([0, 1, 3]))]}
    if rng.random() < 0.25:
        spec["nodeSelector"] = {"pool": rng.choice(LABELS["pool"])}
    if rng.random() < 0.4:
        required = {"nodeSelectorTerms": [generate_term(rng) for _ in range(rng.choice([1, 2]))]}
        spec["affinity"] = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}
    return spec


def generate_affinity(rng):
    zonal = drivers.affinity(drivers.LAB.zone_key, *rng.sample(ZONES, rng.choice([1, 1, 2])))
    return rng.choice([zonal, zonal, zonal, drivers.affinity(HOSTNAME, rng.choice([*NODES, "gone"])), None])


def stage(lab, space, name, constraints, affinities):
    """A pod with Bound PVCs, and its twin without any, which shows whether the PVCs are the obstacle."""
    claims = [f"{name}-{number}" for number in range(len(affinities))]
    for claim, affinity in zip(claims, affinities, strict=True):
        pvc = manifest("PersistentVolumeClaim", claim, space, spec=claim_spec("") | {"volumeName": claim})
        pvc["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
        reference = {"namespace": space, "name": claim, "uid": lab.api.create(pvc)["metadata"]["uid"]}
        spec = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "claimRef": reference}
        spec |= {"csi": {"driver": drivers.LAB.name, "volumeHandle": claim}, "nodeAffinity": affinity}
        lab.api.create(manifest("PersistentVolume", claim, spec=spec))
        lab.api.patch("pv", claim, {"status": {"phase": "Bound"}}, subresource="status")
        lab.api.patch("pvc", claim, {"status": {"phase": "Bound"}}, space, "status")
    for pod, used in ((name, claims), (f"bare-{name}", [])):
        lab.api.create(manifest("Pod", pod, space, spec=pod_template(pod, used)["spec"] | constraints))


@pytest.mark.parametrize(
    ("seed", "count"),
    [(1, 120), *(pytest.param(seed, 400, marks=pytest.mark.full) for seed in (2, 3))],
)
def test_the_verdict_foresees_which_pods_the_scheduler_cannot_place_for_their_pvcs(new_lab, seed, count):
    lab, rng = new_lab(), random.Random(seed)
    lab.control_plane.controller_manager.stop()
    for name in ("node-1", "node-2"):
        lab.nodes.remove(name)
    for name in NODES:
        add_node(lab, rng, name)
    space = lab.namespace()
    cases = {
        f"pod{number}": (generate_constraints(rng), [generate_affinity(rng) for _ in range(rng.choice([1, 2, 2, 3]))])
        for number in range(count)
    }

    def judged():
        pods = lab.api.list("pod", space)
        return all(pod["status"].get("conditions") for pod in pods) and pods

    with lab.paused("kubelet"):
        # The verdict comes first, so that it cannot take the scheduler's word for it.
        with lab.paused("scheduler"), ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda name: stage(lab, space, name, *cases[name]), cases))
            findings = [each for each in diagnose(lab, namespaces=space)["findings"] if each["code"] in REASONED]
        placed = {
            pod["metadata"]["name"] for pod in wait_until(judged, "the scheduler", 400) if pod["spec"].get("nodeName")
        }

    blamed = {finding["name"].partition("-")[0]: finding["code"] for finding in findings}
    for name, case in cases.items():
        if name in placed:
            assert name not in blamed, case
        elif f"bare-{name}" in placed:
            assert name in blamed, case
        else:
            assert blamed.get(name) != "placement_conflict", case
    spread = Counter("placed" if name in placed else blamed.get(name, "its own") for name in cases)
    assert len(spread) == 4, spread
    assert min(spread.values()) >= 3, spread
