"""Our verdict on generated volumes and nodes, against the real scheduler's: one pod for each pair."""

import itertools
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.topology.conflict import explain
from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.topology.csi import to_csi
from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.topology.nodes import MIGRATED_PLUGINS, Nodes
from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.topology.rename import renamed
from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.topology.scheduler import fitting_nodes
from lab.waiting import wait_until

ZONES, REGIONS = ["us-east1-b", "us-east1-c"], ["us-east1", "us-west1"]
STABLE = {"topology.kubernetes.io/zone": ZONES, "topology.kubernetes.io/region": REGIONS}
BETA = {"failure-domain.beta.kubernetes.io/zone": ZONES, "failure-domain.beta.kubernetes.io/region": REGIONS}
DRIVERS = {
    "topology.ebs.csi.aws.com/zone": ZONES,
    "topology.gke.io/zone": ZONES,
    "topology.disk.csi.azure.com/zone": [*ZONES, ""],
}
OTHERS = {"example.com/size": ["1", "07", "12", "1_0", "big", "99999999999999999999"]}
VALUES = STABLE | BETA | DRIVERS | OTHERS
# Each group of nodes stands for a cluster of its own, and has these generations of labels.
GROUPS = [STABLE | DRIVERS | OTHERS, STABLE, BETA | OTHERS, VALUES, DRIVERS]
NODES_PER_GROUP = 3
IN_TREE = ("awsElasticBlockStore", "gcePersistentDisk", "azureDisk")
PLUGINS = "kubernetes.io/aws-ebs,kubernetes.io/gce-pd,kubernetes.io/azure-disk"
AZURE_DISKS = "/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/disks"


def generate_node(rng, name, keys):
    labels = {key: rng.choice(values) for key, values in keys.items() if rng.random() < 0.85}
    room = {"cpu": "1", "memory": "1Gi", "pods": "1000"}
    room |= {f"attachable-volumes-{plugin}": "1000" for plugin in ("aws-ebs", "gce-pd", "azure-disk")}
    status = {"allocatable": room, "capacity": room, "conditions": [{"type": "Ready", "status": "True"}]}
    node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": {**labels, "name": name}}}
    metadata = {"name": name, "annotations": {MIGRATED_PLUGINS: rng.choice([PLUGINS, ""])}}
    csi_node = {"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": metadata, "spec": {"drivers": []}}
    return {**node, "status": status}, csi_node


def generate_expression(rng):
    operator = rng.choices(["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"], [12, 2, 1, 1, 1, 1])[0]
    if operator in ("Gt", "Lt"):
        return {"key": "example.com/size", "operator": operator, "values": [rng.choice(["1", "7", "9", "big"])]}
    key = rng.choice([*VALUES, *BETA, *BETA])
    if "Exist" in operator:
        return {"key": key, "operator": operator}
    return {"key": key, "operator": operator, "values": rng.sample(VALUES[key], rng.randint(1, 2))}


def generate_term(rng, node_names):
    term = {"matchExpressions": [generate_expression(rng) for _ in range(rng.choice([0, 1, 1, 1, 1, 2, 2]))]}
    if rng.random() < 0.15:
        operator = rng.choice(["In", "NotIn"])
        term["matchFields"] = [{"key": "metadata.name", "operator": operator, "values": [rng.choice(node_names)]}]
    return term


def generate_volume(rng, node_names):
    disk = f"{rng.getrandbits(64):017x}"
    spec = rng.choice(
        [
            {"csi": {"driver": "ebs.csi.aws.com", "volumeHandle": f"vol-{disk}"}},
            {"csi": {"driver": "disk.csi.azure.com", "volumeHandle": f"{AZURE_DISKS}/{disk}"}},
            {"awsElasticBlockStore": {"volumeID": f"vol-{disk}"}},
            {"gcePersistentDisk": {"pdName": f"d{disk}"}},
            {"azureDisk": {"diskName": disk, "diskURI": f"{AZURE_DISKS}/{disk}", "kind": "Managed"}},
        ]
    )
    spec |= {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"]}
    if count := rng.choice([0, 1, 1, 1, 2]):
        terms = [generate_term(rng, node_names) for _ in range(count)]
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": terms}}
    labels = {
        key: rng.choice([*values, *values, "__".join(values), "____".join(values), ""])
        for key, values in (STABLE | BETA).items()
        if rng.random() < 0.2
    }
    if "gcePersistentDisk" in spec:
        # Translation fails on such a label, which is an error to the scheduler and no verdict.
        labels = {key: value for key, value in labels.items() if "____" not in value}
    return {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": disk, "labels": labels}, "spec": spec}


def ask_the_scheduler(lab, namespace, cases):
    """For each (volume, nodes), the nodes on which the scheduler placed a pod that uses the volume."""

    def stage(number):
        pv, nodes = cases[number]
        name = f"case-{number}"
        lab.api.create({**pv, "metadata": {**pv["metadata"], "name": name}})
        metadata = {"name": name, "annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
        spec = {"volumeName": name, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        lab.api.create(
            {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}, namespace
        )
        for node in nodes.names:
            spec = {
                "nodeSelector": {"name": node},
                "containers": [{"name": "main", "image": "none"}],
                "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}],
            }
            metadata = {"name": f"{name}-{node}", "labels": {"case": str(number)}}
            lab.api.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}, namespace)

    def judged():
        pods = lab.api.list("pod", namespace)
        return all(pod["status"].get("conditions") for pod in pods) and pods

    # A scheduler that starts afterwards judges nothing before it has seen everything.
    with lab.paused("scheduler"), ThreadPoolExecutor(4) as pool:
        list(pool.map(stage, range(len(cases))))
    placed = [set() for _ in cases]
    for pod in wait_until(judged, "the scheduler's verdicts", 400):
        if node := pod["spec"].get("nodeName"):
            placed[int(pod["metadata"]["labels"]["case"])].add(node)
        else:
            message = pod["status"]["conditions"][0]["message"]
            assert any(words in message for words in ("volume node affinity", "Volume's node affinity", "volume zone"))
    return placed


@pytest.mark.parametrize(("version", "seed", "volumes_per_group"), [(None, 1, 24), (None, 2, 100), ("1.25", 3, 100)])
@pytest.mark.full
def test_our_verdict_is_the_schedulers(new_lab, version, seed, volumes_per_group):
    lab, rng = new_lab(version), random.Random(seed)
    # The lab is thrown away, and nothing should bind, attach or start what is staged here.
    lab.control_plane.controller_manager.stop()
    cases, cured = [], []
    for group, keys in enumerate(GROUPS):
        names = [f"group{group}-{number}" for number in range(NODES_PER_GROUP)]
        manifests = [generate_node(rng, name, keys) for name in names]
        for manifest in itertools.chain(*manifests):
            lab.api.create(manifest)
        for name in names:
            lab.api.patch("node", name, {"spec": {"taints": None}})
        nodes = Nodes(*zip(*manifests, strict=True), minor=int(lab.version.split(".")[1]))
        for pv in (generate_volume(rng, names) for _ in range(volumes_per_group)):
            cases.append((pv, nodes))
            if repaired := renamed(pv, nodes):
                cured.append(len(cases))
                cases.append((repaired, nodes))
            if pv["spec"].keys() & IN_TREE and rng.random() < 0.3:
                cases.append((to_csi(pv, nodes)[0], nodes))

    with lab.paused("kubelet"):
        placed = ask_the_scheduler(lab, lab.namespace(), cases)

    for (pv, nodes), theirs in zip(cases, placed, strict=True):
        assert fitting_nodes(pv, nodes) == theirs, (pv, nodes.labels)
        assert (explain(pv, nodes) is None) == bool(theirs)
    assert all(placed[number] and not placed[number - 1] for number in cured)
    # The generator must produce renames, and volumes that fit no node, some nodes and all.
    spread = Counter(map(len, placed))
    assert min(len(cured), *(spread[count] for count in range(NODES_PER_GROUP + 1))) >= 5, (len(cured), spread)
