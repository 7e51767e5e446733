"""A stand-in for Zalando's Postgres operator, after its cluster.go."""

from lab.managers._data_operator import DataOperator, labelled
from lab.managers._stand_in import Type, mark
from lab.workloads import pod_template

POSTGRESQL = Type("acid.zalan.do/v1", "postgresql", "postgresqls")


class Zalando(DataOperator):
    """It sets no owner, and deletes by label, PVCs and Secrets too. A new cluster fails if its Service exists."""

    types = (POSTGRESQL,)

    def __init__(self, *arguments, **options):
        # By uid, the name of each cluster that it has seen.
        self._known = {}
        super().__init__(*arguments, **options)

    def manifests(self, name, replicas, storage_class):
        spec = {"numberOfInstances": replicas, "volume": {"storageClass": storage_class}}
        return [self.manifest(POSTGRESQL, name, spec)]

    def act(self):
        clusters = {cluster["metadata"]["uid"]: cluster for _, cluster in self.present(POSTGRESQL)}
        for uid in self._known.keys() - clusters.keys():
            for kind in ("statefulset", "secret", "service", "pvc"):
                for made in self.api.list(kind, self.namespace, labelSelector=f"cluster-name={self._known[uid]}"):
                    self.api.delete(kind, made["metadata"]["name"], self.namespace)
            del self._known[uid]
        for cluster in clusters.values():
            if not mark(cluster, "annotations", "acid.zalan.do/controller"):
                self._reconcile(cluster)

    def reconcile(self):
        if not self.api.get("namespace", self.namespace):
            self._known.clear()  # It has seen to those deletions, with nothing left to delete.
        super().reconcile()

    def _reconcile(self, cluster):
        name, spec = cluster["metadata"]["name"], cluster["spec"]
        self._known[cluster["metadata"]["uid"]] = name
        labels = {"application": "spilo", "cluster-name": name}
        service = self.object("v1", "Service", name, labelled(labels), spec={"ports": [{"port": 5432}]})
        state = cluster.get("status", {}).get("PostgresClusterStatus")
        if state is None:
            state = "CreateFailed" if self.live(service) else "Running"
            self.report(cluster, {"PostgresClusterStatus": state})
        if state == "Running":
            self.ensure(service)
            self.ensure_password(f"postgres.{name}.credentials", labelled(labels))
            storage_class, replicas = spec["volume"]["storageClass"], spec["numberOfInstances"]
            self.ensure_replicas(
                self.stateful_set(name, replicas, pod_template(name), labelled(labels), labels, storage_class, "pgdata")
            )
