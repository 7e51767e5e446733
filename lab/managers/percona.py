"""A stand-in for Percona's operators for XtraDB and MongoDB."""

from lab.managers._operator import StatefulSetOperator
from lab.managers._stand_in import Type
from lab.reconciler import finalizers


class PerconaXtraDb(StatefulSetOperator):
    """Its pause stops all its pods, and it goes on enforcing that."""

    types = (Type("pxc.percona.com/v1", "PerconaXtraDBCluster", "perconaxtradbclusters"),)

    def act(self):
        for resource in self.resources(self.types[0]):
            is_paused, pods = resource["spec"].get("pause"), self.lab.pods(self.namespace, resource["metadata"]["name"])
            self.scale(resource, 0 if is_paused else resource["spec"]["replicas"])
            self.report(resource, {"state": ("stopping" if pods else "paused") if is_paused else "ready"})
            if is_paused and "percona.com/delete-psmdb-pvc" in finalizers(resource):
                for claim in self.api.list("pvc", self.namespace):
                    self.api.delete("pvc", claim["metadata"]["name"], self.namespace)


class PerconaMongoDb(PerconaXtraDb):
    types = (Type("psmdb.percona.com/v1", "PerconaServerMongoDB", "perconaservermongodbs"),)
