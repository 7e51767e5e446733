"""A stand-in for CloudNativePG."""

from lab.managers._operator import PodOperator
from lab.managers._stand_in import Type, mark, owned_by


class CloudNativePg(PodOperator):
    types = (Type("postgresql.cnpg.io/v1", "Cluster", "clusters"),)

    def deploy(self, name="db", replicas=2):
        cluster = self.create(self.types[0], name, {"instances": replicas})
        return self.started(cluster, self.claims(name, replicas, owned_by(cluster)))

    def act(self):
        for cluster in self.deployed():
            is_off = mark(cluster, "annotations", "cnpg.io/reconciliationLoop") == "disabled"
            for claim in () if is_off else cluster["spec"]["claims"]:
                self.ensure_claim(claim, owned_by(cluster))
                self.ensure(self.pod(cluster["metadata"]["name"], claim, owned_by(cluster)))
