"""A stand-in for Crunchy's Postgres operator, after its instance.go and cluster.go."""

import secrets

from lab.managers._data_operator import DataOperator, is_controlled_by, label, labelled
from lab.managers._operator import SLOW
from lab.managers._stand_in import Type, condition, owned_by
from lab.storage import merged
from lab.workloads import pod_template

CLUSTER = Type("postgres-operator.crunchydata.com/v1beta1", "PostgresCluster", "postgresclusters")
FROM_BACKUP = "the backup"
_KEY = "postgres-operator.crunchydata.com/"


class Crunchy(DataOperator):
    """Each instance has a random name, which is used again only if a PVC has it as a label. It has no Ready.

    It restores its `dataSource` over the disks, unless its status says that it has.
    """

    types = (CLUSTER,)
    lag = SLOW

    def manifests(self, name, replicas, storage_class):
        instances = [{"name": "one", "replicas": replicas, "dataVolumeClaimSpec": {"storageClassName": storage_class}}]
        return [self.manifest(CLUSTER, name, {"paused": False, "instances": instances})]

    def act(self):
        for cached, cluster in self.present(CLUSTER):
            others = [each for each in cluster.get("status", {}).get("conditions", ()) if each["type"] != "Progressing"]
            if cached["spec"].get("paused"):
                paused = condition("Progressing", False, "Paused")["conditions"]
                self.report(cluster, {"conditions": [*others, *paused]})
            else:
                self.report(cluster, {"conditions": others})
                self._reconcile(cluster)

    def _reconcile(self, cluster):
        name, wanted = cluster["metadata"]["name"], cluster["spec"]["instances"][0]
        self.ensure_password(f"{name}-pguser-{name}", owned_by(cluster))
        claims = self.labelled_claims({f"{_KEY}cluster": name, f"{_KEY}role": "pgdata"})
        sets = [each for each in self.api.list("statefulset", self.namespace) if is_controlled_by(each, cluster)]
        instances = sorted({label(each, f"{_KEY}instance") for each in (*claims, *sets)})
        instances += [f"{name}-one-{secrets.token_hex(2)}" for _ in range(wanted["replicas"] - len(instances))]
        marks = {}
        for instance in instances[: wanted["replicas"]]:
            labels = {f"{_KEY}cluster": name, f"{_KEY}instance-set": "one", f"{_KEY}instance": instance}
            marks[instance] = merged(labelled(labels), owned_by(cluster))
            of_claim = merged(marks[instance], labelled({f"{_KEY}role": "pgdata"}))
            self.ensure_claim(f"{instance}-pgdata", wanted["dataVolumeClaimSpec"]["storageClassName"], of_claim)
            self.enforce(self.object("v1", "PersistentVolumeClaim", f"{instance}-pgdata", of_claim))
        if self._has_its_source(cluster, marks):
            for instance, own in marks.items():
                template = pod_template(name, f"{instance}-pgdata")
                self.ensure_replicas(self.stateful_set(instance, 1, template, own, own["metadata"]["labels"]))

    def _has_its_source(self, cluster, instances):
        restore = f"~pgo-bootstrap-{cluster['metadata']['name']}"
        done = cluster.get("status", {}).get("pgbackrest", {}).get("restore", {}).get("id")
        if "dataSource" not in cluster["spec"] or done == restore:
            return True
        if all(self.overwrite(f"{instance}-pgdata", FROM_BACKUP) for instance in instances):
            status = {"pgbackrest": {"restore": {"id": restore, "finished": True}}}
            self.report(cluster, status | condition("PostgresDataInitialized", True, "PGBackRestRestoreComplete"))
        return False
