"""What the tests of reset have in common: a presenter's changes, and a comparison that owes nothing to the product."""

import json
import random

from in_process import call
from lab import examples, wait_until
from lab.applications import encoded
from lab.database import Database
from lab.examples import manifest
from lab.storage import claim_spec
from repairs import JOURNAL, succeeded

SERVERS_OWN = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields")
NOTES = ("lifeboat.k8s/", "pv.kubernetes.io/", "volume.kubernetes.io/", "volume.beta.kubernetes.io/", "deployment.")
MADE_BY_CONTROLLERS = ("Pod", "ReplicaSet", "ControllerRevision", "Endpoints", "EndpointSlice", "Event")


def golden(lab, space, name="golden", **options):
    options = {"namespaces": space, "snapshot_name": name, "allow_downtime": True, "timeout": 40} | options
    return succeeded(call("cloud_disk_snapshot", lab.kubeconfig, retain=True, **options))


def reset(lab, space, kubeconfig=None, **options):
    options = {"namespaces": space, "timeout": 40, "grace_seconds": 3} | options
    return call("k8s_reset", kubeconfig or lab.kubeconfig, **options)


def roll_back(lab, result, **options):
    options = {"operation": result["operation"], "allow_downtime": True, "timeout": 40} | options
    return call("k8s_recovery_journal", lab.kubeconfig, **options)


def objects_in(lab, space):
    """The namespace and its objects as kubectl shows them, less what the cluster writes."""
    types = lab.kubectl("api-resources", "--namespaced", "--verbs=list", "-o", "name").stdout.split()
    types = [each for each in types if "snapshot" not in each]
    found = json.loads(lab.kubectl("-n", space, "get", ",".join(types), "-o", "json").stdout)["items"]
    objects = {}
    for obj in (*found, lab.api.get("namespace", space)):
        metadata = {key: value for key, value in obj["metadata"].items() if key not in SERVERS_OWN}
        notes = metadata.pop("annotations", {})
        metadata["annotations"] = {key: value for key, value in notes.items() if not key.startswith(NOTES)}
        metadata["ownerReferences"] = [(each["kind"], each["name"]) for each in metadata.get("ownerReferences", ())]
        if obj["kind"] == "PersistentVolumeClaim":
            metadata.pop("finalizers", None)
            obj["spec"].pop("volumeName", None)
        if obj["kind"] not in MADE_BY_CONTROLLERS:
            objects[obj["kind"], metadata["name"]] = obj | {"metadata": metadata, "status": None}
    return objects


def records(lab):
    """How many objects the journal and the checkpoints take."""
    return sum(len(lab.api.list(kind, JOURNAL)) for kind in ("configmap", "secret"))


class Demo:
    """A database with a web server beside it, and what a presenter does to them."""

    def __init__(self, lab, space, kind="csi", **options):
        self.lab, self.space, self.api = lab, space, lab.api
        self.db = Database(lab, space, kind, **options).install()
        self.db.write("golden")
        self.api.create(manifest("ConfigMap", "web", space, data={"colour": "gold"}))
        self.api.create(manifest("Service", "web", space, spec={"type": "NodePort", "ports": [{"port": 80}]}))
        for name, reads in (("web", [{"configMapRef": {"name": "web"}}]), ("bystander", [])):
            self.api.create(self.workload(name, envFrom=reads))
            lab.wait_running(space, name, 1)
            self.api.wait_for("deployment", name, space, lambda each: each["status"].get("readyReplicas"))
        self._wait_counted()
        self._manifest_says = dict(vars(self.db), disks=list(self.db.disks))
        self.password = self.db.password
        golden(lab, space)
        self.before = objects_in(lab, space)

    def workload(self, name, claims=(), **container):
        found = examples.deployment(self.space, name, claims)
        found["spec"]["template"]["spec"]["containers"][0] |= container
        found["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 1
        return found

    def assert_golden(self):
        vars(self.db).update(self._manifest_says, disks=list(self._manifest_says["disks"]))
        assert objects_in(self.lab, self.space) == self.before
        assert (self.db.why_not_ready(0), self.db.writes(), self.db.secret()) == ("", {"golden"}, self.password)
        assert self.db.why_no_restart() == ""

    def play(self, seed):
        """Make some changes, of which the deletions come last, and return their names."""
        chance = random.Random(seed)
        changes = [
            self.db.change_password,
            self.db.upgrade,
            self.scale_up,
            self.recolour,
            self.add_workload,
            self.label,
        ]
        deletions = [self.delete_web, self.delete_secret, self.delete_database, self.delete_data]
        steps = [self.db.write, *chance.sample(changes, 3), *chance.sample(deletions, chance.randrange(3))]
        for step in steps:
            step()
        return [step.__name__ for step in steps]

    def scale_up(self):
        self.db.scale(self.db.replicas + 1)

    def recolour(self):
        self.api.patch("configmap", "web", {"data": {"colour": "red", "font": "large"}}, self.space)

    def label(self):
        self.api.patch("namespace", self.space, {"metadata": {"labels": {"shown": "yes"}}})
        self.api.patch("service", "web", {"spec": {"ports": [{"port": 8080}]}}, self.space)

    def add_workload(self):
        self.api.create(
            manifest("PersistentVolumeClaim", "extra", self.space, spec=claim_spec(self.db.storage_class, 1))
        )
        self.api.create(manifest("Secret", "extra", self.space, data={"password": encoded("of the demo")}))
        self.api.create(self.workload("extra", ["extra"]))
        self.lab.wait_running(self.space, "extra", 1)
        return self.lab.fill(self.space, "extra", "of the demo")

    def delete_web(self):
        for kind in ("deployment", "service", "configmap"):
            self.api.delete(kind, "web", self.space)

    def delete_secret(self):
        self.api.delete("secret", "db", self.space)

    def delete_database(self):
        self.api.delete(self.db.workload, "db", self.space)
        wait_until(lambda: not self.db.pods(), "the database's pods to go")

    def delete_data(self):
        self.delete_database()
        self.db.delete_claims()

    def _wait_counted(self):
        def is_ready(workload):
            return workload["status"].get("readyReplicas") == self.db.replicas

        self.api.wait_for(self.db.workload, "db", self.space, is_ready)
