"""Operators. No pause here lowers a count of instances, since most operators then delete PVCs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ..._kube.objects import Obj, Ref, annotations_of, dig, finalizers_of, labels_of
from ..._kube.view import View
from .description import Finder, ManagerType, annotated, matches, with_condition


def named_by_label(group: str, kind_name: str, label: str, among: Mapping[str, str] | None = None) -> Finder:
    """For an operator that sets no owner reference. `among` are labels that all its objects have."""

    def find(view: View, ref: Ref, obj: Obj) -> Iterator[Ref]:
        labels = labels_of(obj)
        if label in labels and matches(labels, dict(among or {})) and (kind := view.kind_in(group, kind_name)):
            yield Ref(kind, ref.namespace if kind.namespaced else "", labels[label])

    return find


# Argo Rollouts. A paused canary sets no replica counts, so its ReplicaSets can be scaled. A paused blue-green does.
ROLLOUT = ManagerType(
    "Argo Rollouts",
    "argoproj.io",
    "Rollout",
    {"spec": {"replicas": 0}},
    "stops",
    is_idle=lambda rollout, _: (
        dig(rollout, "spec", "replicas") == 0
        or (dig(rollout, "spec", "paused") is True and dig(rollout, "spec", "strategy", "canary") is not None)
    ),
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
)

KAFKA = ManagerType(
    "Strimzi",
    "kafka.strimzi.io",
    "Kafka",
    annotated({"strimzi.io/pause-reconciliation": "true"}),
    find=named_by_label("kafka.strimzi.io", "Kafka", "strimzi.io/cluster", {"strimzi.io/kind": "Kafka"}),
    proof=with_condition("ReconciliationPaused"),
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
)

CRUNCHY = ManagerType(
    "Crunchy's Postgres operator",
    "postgres-operator.crunchydata.com",
    "PostgresCluster",
    {"spec": {"paused": True}},
    proof=with_condition("Progressing", "False", reason="Paused"),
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
