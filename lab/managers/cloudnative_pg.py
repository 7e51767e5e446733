"""A stand-in for CloudNativePG, after its cluster_restore.go, cluster_create.go and replicas.go."""

from lab.managers._data_operator import INITIALISED, DataOperator, is_controlled_by, is_ready, label, labelled
from lab.managers._stand_in import Type, condition, mark, owned_by
from lab.storage import merged

CLUSTER = Type("postgresql.cnpg.io/v1", "Cluster", "clusters")
DATABASE = Type("postgresql.cnpg.io/v1", "Database", "databases")
_SERIAL, _STATE, _ROLE = "cnpg.io/nodeSerial", "cnpg.io/pvcStatus", "cnpg.io/instanceRole"


class CloudNativePg(DataOperator):
    """At its first look it adopts the labelled PVCs that have no owner. With none, it initialises NAME-1.

    From then on it sees only the PVCs that the Cluster owns.
    """

    types = (CLUSTER, DATABASE)

    def __init__(self, *arguments, **options):
        # By a Cluster's uid, the PVC on which a Job is to run.
        self._jobs = {}
        super().__init__(*arguments, **options)

    def manifests(self, name, replicas, storage_class):
        return [self.manifest(CLUSTER, name, {"instances": replicas, "storage": {"storageClass": storage_class}})]

    def act(self):
        for _, cluster in self.present(CLUSTER):
            if mark(cluster, "annotations", "cnpg.io/reconciliationLoop") != "disabled":
                self._reconcile(cluster)
        self.erase_on_deletion(
            DATABASE, "cnpg.io/deleteDatabase", lambda each: each["spec"].get("databaseReclaimPolicy") == "delete"
        )

    def _reconcile(self, cluster):
        name, status = cluster["metadata"]["name"], cluster.get("status", {})
        claims = self.labelled_claims({"cnpg.io/cluster": name})
        latest = status.get("latestGeneratedNode", 0)
        if not latest and self._adopt(cluster, claims):
            return
        self.ensure_password(f"{name}-app", owned_by(cluster))
        own = [each["metadata"]["name"] for each in claims if is_controlled_by(each, cluster)]
        if cluster["metadata"]["uid"] in self._jobs:
            self._run_job(cluster)
        elif latest and not own:
            self.report(cluster, {"phase": "Cluster is unrecoverable"} | condition("Ready", False))
        elif not latest or len(own) < cluster["spec"]["instances"]:
            self._add_instance(cluster, latest + 1)
        else:
            self._run_pods(cluster, own)

    def _adopt(self, cluster, claims):
        orphans = [each for each in claims if not each["metadata"].get("ownerReferences")]
        serials = {
            int(mark(each, "annotations", _SERIAL)): each for each in orphans if mark(each, "annotations", _SERIAL)
        }
        if serials:
            primary = next((n for n, each in serials.items() if label(each, _ROLE) == "primary"), max(serials))
            target = f"{cluster['metadata']['name']}-{primary}"
            self.report(cluster, {"latestGeneratedNode": max(serials), "targetPrimary": target})
        for claim in serials.values():
            self.patch(claim, owned_by(cluster))
        return bool(serials)

    def _add_instance(self, cluster, serial):
        name = cluster["metadata"]["name"]
        claim = f"{name}-{serial}"
        primary = cluster.get("status", {}).get("targetPrimary", claim)
        labels = {"cnpg.io/cluster": name, "cnpg.io/instanceName": claim, "cnpg.io/pvcRole": "PG_DATA"}
        marks = labelled(labels | {_ROLE: "primary" if primary == claim else "replica"}, {_SERIAL: str(serial)})
        self.ensure_claim(claim, cluster["spec"]["storage"]["storageClass"], merged(marks, owned_by(cluster)))
        self.report(cluster, {"latestGeneratedNode": serial, "targetPrimary": primary} | condition("Ready", False))
        self._jobs[cluster["metadata"]["uid"]] = claim

    def _run_job(self, cluster):
        """The Job takes its PVC by name, and sets aside whatever the disk holds."""
        claim = self._jobs[cluster["metadata"]["uid"]]
        if self.overwrite(claim, INITIALISED):
            self.api.patch("pvc", claim, {"metadata": {"annotations": {_STATE: "ready"}}}, self.namespace)
            del self._jobs[cluster["metadata"]["uid"]]

    def _run_pods(self, cluster, claims):
        name, primary = cluster["metadata"]["name"], cluster["status"]["targetPrimary"]
        pods = {pod["metadata"]["name"]: pod for pod in self.lab.pods(self.namespace, name)}
        ready = sorted(each for each, pod in pods.items() if is_ready(pod))
        if primary not in pods and ready and cluster["status"].get("currentPrimary") == primary:
            # It fails over before it makes a missing pod, and the former primary then follows the new one.
            self.overwrite(primary, self.lab.content(self.namespace, ready[0]))
            self.report(cluster, {"targetPrimary": ready[0], "currentPrimary": ready[0]})
            return
        for claim in claims:
            role = labelled({_ROLE: "primary" if claim == primary else "replica"})
            self.ensure(self.pod(name, claim, merged(role, owned_by(cluster))))
        current = {"currentPrimary": primary} if primary in ready else {}
        self.report(cluster, current | condition("Ready", len(ready) == len(claims)))
