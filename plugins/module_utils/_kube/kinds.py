"""API resource types. The built-in ones are listed here so that most runs need no discovery."""

from __future__ import annotations

from dataclasses import dataclass
from urllib.parse import quote


@dataclass(frozen=True)
class Kind:
    api_version: str
    name: str
    plural: str
    namespaced: bool

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def resource(self) -> str:
        """The name that kubectl and RBAC messages use, such as deployments.apps."""
        return f"{self.plural}.{self.group}" if self.group else self.plural

    @property
    def is_custom(self) -> bool:
        """Of an operator's own group, as far as the name tells."""
        return "." in self.group and not self.group.endswith(".k8s.io")

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        parts = ["apis" if self.group else "api", self.api_version]
        if namespace and self.namespaced:
            parts += ["namespaces", quote(namespace, safe="")]
        parts += [self.plural, quote(name, safe=":"), subresource]
        return "/" + "/".join(part for part in parts if part)


CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps", True)
EVENT = Kind("v1", "Event", "events", True)
NAMESPACE = Kind("v1", "Namespace", "namespaces", False)
NODE = Kind("v1", "Node", "nodes", False)
POD = Kind("v1", "Pod", "pods", True)
PV = Kind("v1", "PersistentVolume", "persistentvolumes", False)
PVC = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims", True)
REPLICATION_CONTROLLER = Kind("v1", "ReplicationController", "replicationcontrollers", True)
SECRET = Kind("v1", "Secret", "secrets", True)
SERVICE = Kind("v1", "Service", "services", True)
SERVICE_ACCOUNT = Kind("v1", "ServiceAccount", "serviceaccounts", True)

DAEMON_SET = Kind("apps/v1", "DaemonSet", "daemonsets", True)
DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments", True)
REPLICA_SET = Kind("apps/v1", "ReplicaSet", "replicasets", True)
STATEFUL_SET = Kind("apps/v1", "StatefulSet", "statefulsets", True)
CRON_JOB = Kind("batch/v1", "CronJob", "cronjobs", True)
JOB = Kind("batch/v1", "Job", "jobs", True)
HPA = Kind("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", True)

ATTACHMENT = Kind("storage.k8s.io/v1", "VolumeAttachment", "volumeattachments", False)
CSI_DRIVER = Kind("storage.k8s.io/v1", "CSIDriver", "csidrivers", False)
CSI_NODE = Kind("storage.k8s.io/v1", "CSINode", "csinodes", False)
STORAGE_CLASS = Kind("storage.k8s.io/v1", "StorageClass", "storageclasses", False)

API_SERVICE = Kind("apiregistration.k8s.io/v1", "APIService", "apiservices", False)
CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", False)
ENDPOINT_SLICE = Kind("discovery.k8s.io/v1", "EndpointSlice", "endpointslices", True)
LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases", True)
_ADMISSION = "admissionregistration.k8s.io/v1"
MUTATING_WEBHOOKS = Kind(_ADMISSION, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations", False)
VALIDATING_WEBHOOKS = Kind(_ADMISSION, "ValidatingWebhookConfiguration", "validatingwebhookconfigurations", False)
# No server has this type. It lets a report name an operation of the journal as it names objects.
OPERATION = Kind("lifeboat.k8s/v1", "Operation", "operations", False)
