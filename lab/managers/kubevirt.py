"""A stand-in for KubeVirt."""

from lab.managers._operator import PodOperator
from lab.managers._stand_in import Type, owned_by


class KubeVirt(PodOperator):
    """A machine has an instance, which has a pod."""

    types = (
        Type("kubevirt.io/v1", "VirtualMachine", "virtualmachines"),
        Type("kubevirt.io/v1", "VirtualMachineInstance", "virtualmachineinstances"),
    )

    def deploy(self, name="db", spec=None):
        machine = self.create(self.types[0], name, spec or {"runStrategy": "Always"})
        return self.started(machine, self.claims(name, 1, None))

    def act(self):
        for machine in self.deployed():
            name, spec = machine["metadata"]["name"], machine["spec"]
            instance = self.api.get(self.types[1].name, name, self.namespace)
            if spec.get("runStrategy") == "Halted" or spec.get("running") is False:
                self.api.delete(self.types[1].name, name, self.namespace)
                self.api.delete("pod", spec["claims"][0], self.namespace)
            elif instance is None:
                self.create(self.types[1], name, {}, owned_by(machine))
            else:
                self.ensure(self.pod(name, spec["claims"][0], owned_by(instance)))
