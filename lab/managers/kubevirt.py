"""A stand-in for KubeVirt and its importer, after the importer's controller-base.go and import-controller.go."""

from lab.managers._data_operator import DataOperator, is_controlled_by
from lab.managers._stand_in import Type, condition, mark, owned_by

MACHINE = Type("kubevirt.io/v1", "VirtualMachine", "virtualmachines")
INSTANCE = Type("kubevirt.io/v1", "VirtualMachineInstance", "virtualmachineinstances")
DATA_VOLUME = Type("cdi.kubevirt.io/v1beta1", "DataVolume", "datavolumes")
BASE_IMAGE = "the base image"
_PHASE, _POPULATED = "cdi.kubevirt.io/storage.pod.phase", "cdi.kubevirt.io/storage.populatedFor"


class KubeVirt(DataOperator):
    """A machine has an instance, which has a pod. A DataVolume imports into its PVC, unless that says it is done.

    It refuses a PVC that it has not made, unless that is marked as populated for it.
    """

    types = (MACHINE, INSTANCE, DATA_VOLUME)

    def manifests(self, name, _replicas, storage_class):
        template = {"metadata": {"name": f"{name}-root"}, "spec": {"storage": {"storageClassName": storage_class}}}
        spec = {"runStrategy": "Always", "dataVolumeTemplates": [template], "disk": f"{name}-root"}
        return [self.manifest(MACHINE, name, spec)]

    def deploy(self, name="db"):
        """This machine is on a plain PVC."""
        claim = self.lab.dynamic_claim(self.namespace, f"{name}-root")
        machine = self.create(MACHINE, name, {"runStrategy": "Always", "disk": claim.name})
        self.lab.wait_running(self.namespace, name, 1)
        return machine, [claim]

    def act(self):
        for _, volume in self.present(DATA_VOLUME):
            self._populate(volume)
        for _, machine in self.present(MACHINE):
            self._run(machine)

    def _populate(self, volume):
        name = volume["metadata"]["name"]
        self.ensure_claim(name, volume["spec"]["storage"]["storageClassName"], owned_by(volume))
        claim = self.api.get("pvc", name, self.namespace)
        is_populated = mark(claim, "annotations", _POPULATED) == name
        if not is_controlled_by(claim, volume) and not is_populated:
            self.report(volume, {"phase": "Pending"} | condition("Ready", False, "ErrResourceExists"))
        elif not is_controlled_by(claim, volume):
            self.patch(claim, owned_by(volume))
        elif is_populated or mark(claim, "annotations", _PHASE) == "Succeeded":
            self.report(volume, {"phase": "Succeeded"} | condition("Ready", True))
        elif self.overwrite(name, BASE_IMAGE):
            self.patch(claim, {"metadata": {"annotations": {_PHASE: "Succeeded"}}})

    def _run(self, machine):
        name, spec = machine["metadata"]["name"], machine["spec"]
        for template in spec.get("dataVolumeTemplates", ()):
            volume = self.object(DATA_VOLUME.api_version, DATA_VOLUME.kind, spec["disk"], owned_by(machine))
            self.ensure(volume | {"spec": template["spec"]})
            if self.live(volume).get("status", {}).get("phase") != "Succeeded":
                return
        instance = self.api.get(INSTANCE.name, name, self.namespace)
        if spec.get("runStrategy") == "Halted" or spec.get("running") is False:
            self.api.delete(INSTANCE.name, name, self.namespace)
            self.api.delete("pod", spec["disk"], self.namespace)
        elif instance is None:
            self.create(INSTANCE, name, {}, owned_by(machine))
        else:
            self.ensure(self.pod(name, spec["disk"], owned_by(instance)))
