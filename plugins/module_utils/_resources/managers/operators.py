"""Operators: how each pauses, and what it does to data.

No pause here lowers a count of instances, since most operators then delete PVCs.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from ..._kube.objects import Obj, Ref, annotations_of, dig, finalizers_of, labels_of, name_of
from ..._kube.view import View
from .description import Finder, ManagerType, annotated, matches, with_condition


def named_by_label(group: str, kind_name: str, label: str, among: Mapping[str, str] | None = None) -> Finder:
    """For an operator that sets no owner reference. `among` are labels that all its objects have."""

    def find(view: View, ref: Ref, obj: Obj) -> Iterator[Ref]:
        labels = labels_of(obj)
        if label in labels and matches(labels, dict(among or {})) and (kind := view.kind_in(group, kind_name)):
            yield Ref(kind, ref.namespace if kind.namespaced else "", labels[label])

    return find


def _sets_no_replicas(rollout: Obj, _managed: Obj) -> bool:
    """A halted canary sets no replica counts, so its ReplicaSets can be scaled. A paused blue-green does."""
    reasons = [str(dig(each, "reason")) for each in dig(rollout, "status", "pauseConditions") or ()]
    is_halted = dig(rollout, "spec", "paused") is True or any(each.startswith("Inconclusive") for each in reasons)
    is_canary = dig(rollout, "spec", "strategy", "canary") is not None
    return dig(rollout, "spec", "replicas") == 0 or (is_halted and is_canary)


ROLLOUT = ManagerType(
    "Argo Rollouts",
    "argoproj.io",
    "Rollout",
    {"spec": {"replicas": 0}},
    "stops",
    is_idle=_sets_no_replicas,
    resume="give it its replicas back, or promote it",
)

# Paused, it sets no replica counts, so its ReplicationController can be scaled.
DEPLOYMENT_CONFIG = ManagerType("OpenShift", "apps.openshift.io", "DeploymentConfig", {"spec": {"paused": True}})

PROMETHEUS = tuple(
    ManagerType(
        "the Prometheus operator",
        "monitoring.coreos.com",
        kind,
        {"spec": {"paused": True}},
        proof={"status": {"paused": True}},
    )
    for kind in ("Prometheus", "PrometheusAgent", "Alertmanager", "ThanosRuler")
)


def _fails_over(pods: list[Obj]) -> str:
    """CloudNativePG decides on a failover before it makes a missing pod again."""
    if any(labels_of(pod).get("cnpg.io/instanceRole") == "primary" for pod in pods):
        return "It is the primary. If the Cluster has a replica, CloudNativePG promotes that when it is resumed."
    return ""


def _cnpg_marks(cluster: Obj, claim: str) -> Obj | None:
    found = re.fullmatch(rf"({re.escape(name_of(cluster))}-(\d+))(-wal)?", claim)
    if found is None:
        return None
    labels = {"cnpg.io/cluster": name_of(cluster), "cnpg.io/instanceName": found[1]}
    labels["cnpg.io/pvcRole"] = "PG_WAL" if found[3] else "PG_DATA"
    return {"labels": labels, "annotations": {"cnpg.io/nodeSerial": found[2], "cnpg.io/pvcStatus": "ready"}}


# Hibernation waits for a healthy cluster, and fencing leaves the pods on their disks.
_CNPG_OFF = annotated({"cnpg.io/reconciliationLoop": "disabled"})
_CNPG_ASLEEP = annotated({"cnpg.io/hibernation": "on"}) | with_condition("cnpg.io/hibernation", reason="Hibernated")
CLOUD_NATIVE_PG = ManagerType(
    "CloudNativePG",
    "postgresql.cnpg.io",
    "Cluster",
    _CNPG_OFF,
    is_idle=lambda cluster, _: matches(cluster, _CNPG_OFF) or matches(cluster, _CNPG_ASLEEP),
    resume=annotated({"cnpg.io/reconciliationLoop": None, "cnpg.io/hibernation": None}),
    effect_of_stop=_fails_over,
    replicates=True,
    # It has no identity in its status: one with a status would not adopt its PVCs.
    pvc_marks=_cnpg_marks,
)
CLOUD_NATIVE_PG_OBJECTS = tuple(
    ManagerType(
        "CloudNativePG",
        "postgresql.cnpg.io",
        kind,
        {},
        "data",
        before_deletion={"spec": {f"{kind.lower()}ReclaimPolicy": "retain"}},
    )
    for kind in ("Database", "Publication", "Subscription")
)

KAFKA = ManagerType(
    "Strimzi",
    "kafka.strimzi.io",
    "Kafka",
    annotated({"strimzi.io/pause-reconciliation": "true"}),
    find=named_by_label("kafka.strimzi.io", "Kafka", "strimzi.io/cluster", {"strimzi.io/kind": "Kafka"}),
    proof=with_condition("ReconciliationPaused"),
    # It sees the pause only after a reconciliation that may be waiting 300 s for a broken broker.
    patience=2,
    identity=("clusterId",),
)
# It does nothing while its Kafka is paused. The PVCs' names have the node IDs.
KAFKA_NODE_POOL = ManagerType(
    "Strimzi", "kafka.strimzi.io", "KafkaNodePool", {}, "data", identity=("clusterId", "nodeIds")
)
KAFKA_TOPIC = ManagerType(
    "Strimzi", "kafka.strimzi.io", "KafkaTopic", {}, "data", before_deletion=annotated({"strimzi.io/managed": "false"})
)
# Its controller ignores the Kafka's pause. It stops a pod that is taken off its list, and touches no PVC.
STRIMZI_POD_SET = ManagerType("Strimzi", "core.strimzi.io", "StrimziPodSet", {}, "lists_pods")

# The second annotation is to replace the first, which older versions need.
_ECK_OFF = {"eck.k8s.elastic.co/managed": "false", "eck.k8s.elastic.co/pause-orchestration": "true"}
ECK = tuple(
    ManagerType(
        "ECK",
        f"{kind.lower()}.k8s.elastic.co",
        kind,
        annotated(_ECK_OFF),
        is_idle=lambda resource, _: bool(_ECK_OFF.items() & annotations_of(resource).items()),
    )
    for kind in ("Elasticsearch", "Logstash")
)

# It has no pause, but leaves alone a cluster that names another instance of the operator.
ZALANDO = ManagerType(
    "Zalando's Postgres operator",
    "acid.zalan.do",
    "postgresql",
    annotated({"acid.zalan.do/controller": "lifeboat-paused"}),
    find=named_by_label("acid.zalan.do", "postgresql", "cluster-name", {"application": "spilo"}),
    makes={
        "Service": ("{}", "{}-repl"),
        "Endpoints": ("{}", "{}-repl"),
        "StatefulSet": ("{}",),
        "PodDisruptionBudget": ("postgres-{}-pdb", "postgres-{}-critical-op-pdb"),
    },
)


def _crunchy_marks(cluster: Obj, claim: str) -> Obj | None:
    sets = dig(cluster, "spec", "instances")
    for position, each in enumerate(sets if isinstance(sets, list) else ()):
        name = dig(each, "name") or f"{position:02}"
        if found := re.fullmatch(rf"({re.escape(f'{name_of(cluster)}-{name}')}-\w{{4}})-(pgdata|pgwal)", claim):
            marks = {"cluster": name_of(cluster), "instance-set": name, "instance": found[1], "role": found[2]}
            marks["data"] = "postgres"
            return {"labels": {f"postgres-operator.crunchydata.com/{key}": value for key, value in marks.items()}}
    return None


CRUNCHY = ManagerType(
    "Crunchy's Postgres operator",
    "postgres-operator.crunchydata.com",
    "PostgresCluster",
    {"spec": {"paused": True}},
    proof=with_condition("Progressing", "False", reason="Paused"),
    # Without these it restores its dataSource, or its last in-place restore, over the data, and runs its first SQL.
    identity=(
        "patroni.systemIdentifier",
        "pgbackrest.restore",
        "conditions.PostgresDataInitialized",
        "databaseInitSQL",
    ),
    overwrites=("dataSource",),
    pvc_marks=_crunchy_marks,
)


def _deletes_idle_pvcs(cluster: Obj) -> str:
    """MongoDB's operator pauses by scaling down, after which it looks for PVCs without a pod."""
    names = [name for name in finalizers_of(cluster) if name.endswith("delete-psmdb-pvc")]
    return f"its finalizer {names[0]} has the operator delete the PVCs of stopped pods. Take that off" if names else ""


_PERCONA_OFF, _PERCONA_STOPPED = {"spec": {"pause": True}}, {"status": {"state": "paused"}}
PERCONA = (
    ManagerType("Percona", "pxc.percona.com", "PerconaXtraDBCluster", _PERCONA_OFF, "stops", proof=_PERCONA_STOPPED),
    ManagerType(
        "Percona",
        "psmdb.percona.com",
        "PerconaServerMongoDB",
        _PERCONA_OFF,
        "stops",
        proof=_PERCONA_STOPPED,
        hazard=_deletes_idle_pvcs,
    ),
)

RABBITMQ = ManagerType(
    "RabbitMQ's operator",
    "rabbitmq.com",
    "RabbitmqCluster",
    {"metadata": {"labels": {"rabbitmq.com/pauseReconciliation": "true"}}},
    proof=with_condition("NoWarnings", "False", reason="reconciliation paused"),
    # Otherwise a pod's stop hook waits, for up to 7 days, until the quorum can spare it.
    pod_labels={"skipPreStopChecks": "true"},
    effect_of_stop=lambda pods: "Its pods skip their quorum check. Queues that lose their quorum stop meanwhile.",
)
RABBITMQ_OBJECTS = tuple(
    ManagerType(
        "RabbitMQ's operator", "rabbitmq.com", kind, {}, "data", before_deletion={"spec": {"deletionPolicy": "retain"}}
    )
    for kind in ("Queue", "Vhost")
)


def _halt(machine: Obj) -> Obj:
    """A machine may have either field, never both."""
    return {"spec": {"runStrategy": "Halted"} if dig(machine, "spec", "running") is None else {"running": False}}


def _would_stay_off(machine: Obj) -> str:
    is_manual = dig(machine, "spec", "runStrategy") == "Manual"
    return "with runStrategy Manual it would not start again. Stop it with virtctl" if is_manual else ""


KUBEVIRT = (
    ManagerType(
        "KubeVirt", "kubevirt.io", "VirtualMachine", _halt, "stops", hazard=_would_stay_off, resume="start it again"
    ),
    ManagerType("KubeVirt", "kubevirt.io", "VirtualMachineInstance", {}, "relays"),
)


def _as_populated(name: str, claim: Obj) -> dict[str, str]:
    """Half an image must not pass for a whole one."""
    is_whole = annotations_of(claim).get("cdi.kubevirt.io/storage.pod.phase", "Succeeded") == "Succeeded"
    return {"cdi.kubevirt.io/storage.populatedFor": name} if is_whole else {}


DATA_VOLUME = ManagerType("KubeVirt", "cdi.kubevirt.io", "DataVolume", {}, "data", pvc_annotations=_as_populated)
