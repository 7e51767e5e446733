"""What a sequence begins with: an application, on a kind of storage."""

from dataclasses import dataclass

from lab.database import Database
from lab.installed_databases import HelmDatabase, OperatedDatabase


@dataclass(frozen=True)
class Application:
    """`build` takes the arguments of `Database`, and returns something with its methods."""

    workload: str
    disks: tuple
    weight: int
    build: type = Database


APPLICATIONS = {
    "statefulset": Application("StatefulSet", ("data",), 3),
    "statefulset-with-wal": Application("StatefulSet", ("data", "wal"), 2),
    "deployment": Application("Deployment", ("data",), 2),
    "deployment-with-wal": Application("Deployment", ("data", "wal"), 1),
    "operated-database": Application("Deployment", ("data",), 1, OperatedDatabase),
    "helm-release": Application("Deployment", ("data",), 1, HelmDatabase),
}
# The cloud of each kind of storage, and its weight.
STORAGE = {"csi": ("", 3), "ebs": ("aws", 3), "gce": ("gcp", 1), "azure": ("azure", 1), "hostpath": ("", 2)}
# The Secret is among the manifests, or an operator generates it.
SECRETS = ("listed-secret", "generated-secret")
