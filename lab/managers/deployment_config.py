"""A stand-in for OpenShift's DeploymentConfig controller."""

from lab.managers._operator import PodOperator
from lab.managers._stand_in import Type, manifest_of, owned_by
from lab.storage import merged
from lab.workloads import pod_template


class DeploymentConfig(PodOperator):
    """Unless it is paused, it keeps the replicas of a ReplicationController."""

    types = (Type("apps.openshift.io/v1", "DeploymentConfig", "deploymentconfigs"),)

    def deploy(self, name="db"):
        config, claims = self.create(self.types[0], name, {"replicas": 1}), self.claims(name, 1, None)
        pods = {"replicas": 1, "selector": {"app": name}, "template": pod_template(name, claims)}
        head = {"apiVersion": "v1", "kind": "ReplicationController", "metadata": {"name": name}, "spec": pods}
        self.api.create(merged(head, owned_by(config)), self.namespace)
        return self.started(config, claims)

    def act(self):
        for config in self.deployed():
            controller = self.api.get("rc", config["metadata"]["name"], self.namespace)
            if controller and not config["spec"].get("paused"):
                self.enforce(manifest_of(controller) | {"spec": {"replicas": config["spec"]["replicas"]}})
