"""What the stand-ins for operators share. `deploy` returns a resource whose pods run, with their claims."""

from lab.managers._stand_in import StandIn, Type, owned_by

SLOW = 0.6


class StatefulSetOperator(StandIn):
    """Unless it is paused, it keeps the replicas of a StatefulSet. This one is an operator of the user's own."""

    types = (Type("db.lab.example/v1", "Database", "databases"),)
    spec = None

    def deploy(self, name="db", replicas=2, **options):
        resource = self.create(self.types[0], name, {"replicas": replicas, **(self.spec or {})})
        extra = self.marks(resource)
        return resource, self.lab.statefulset(self.namespace, name, replicas=replicas, extra=extra, **options)

    def marks(self, resource):
        return owned_by(resource)

    def is_paused(self, resource):
        return resource["spec"].get("maintenance", {}).get("enabled", False)

    def status(self, is_paused):
        return {"phase": "Maintenance" if is_paused else "Running"}

    def act(self):
        for resource in self.resources(self.types[0]):
            if not self.is_paused(resource):
                self.scale(resource, resource["spec"]["replicas"])
            if status := self.status(self.is_paused(resource)):
                self.report(resource, status)

    def scale(self, resource, replicas):
        place = {"name": resource["metadata"]["name"], "namespace": self.namespace}
        wanted = {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": place, "spec": {"replicas": replicas}}
        if self.live(wanted):
            self.enforce(wanted)


class PodOperator(StandIn):
    def claims(self, name, replicas, marks):
        storage_class = self.lab.storage_class()
        names = [f"{name}-{index}" for index in range(replicas)]
        return [self.lab.dynamic_claim(self.namespace, each, storage_class, extra=marks) for each in names]

    def started(self, resource, claims):
        """Until now it has left the resource alone."""
        resource = self.patch(resource, {"spec": {"claims": [claim.name for claim in claims]}})
        self.lab.wait_running(self.namespace, resource["metadata"]["name"], len(claims))
        return resource, claims

    def deployed(self):
        return [each for each in self.resources(self.types[0]) if "claims" in each["spec"]]
