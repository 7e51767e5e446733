"""A stand-in for Argo Rollouts."""

from lab.managers._operator import PodOperator
from lab.managers._stand_in import Type, manifest_of, owned_by
from lab.reconciler import is_terminating
from lab.storage import merged
from lab.workloads import pod_template


class ArgoRollouts(PodOperator):
    """A canary that is paused, or halted by an analysis, sets no replica counts. A paused blue-green goes on."""

    types = (Type("argoproj.io/v1alpha1", "Rollout", "rollouts"),)

    def deploy(self, name="db", spec=None):
        rollout = self.create(self.types[0], name, {"replicas": 1, "strategy": {"blueGreen": {}}, **(spec or {})})
        claims = self.claims(name, 1, None)
        pods = {"replicas": 1, "selector": {"matchLabels": {"app": name}}, "template": pod_template(name, claims)}
        head = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": name}, "spec": pods}
        self.api.create(merged(head, owned_by(rollout)), self.namespace)
        return self.started(rollout, claims)

    def act(self):
        for rollout in self.deployed():
            replica_set, spec = self.api.get("replicaset", rollout["metadata"]["name"], self.namespace), rollout["spec"]
            is_halted = spec.get("paused") or "Inconclusive" in str(rollout.get("status", {}).get("pauseConditions"))
            if replica_set and not is_terminating(replica_set) and not (is_halted and "canary" in spec["strategy"]):
                self.enforce(manifest_of(replica_set) | {"spec": {"replicas": spec["replicas"]}})
