"""Small tagged disks in an account of the user's own. The product makes no empty disk and deletes none; this does."""

import json
import uuid

from ansible_collections.lifeboat.k8s.plugins.module_utils._cloud.aws.api import Ec2
from ansible_collections.lifeboat.k8s.plugins.module_utils._cloud.aws.shapes import tag_spec
from ansible_collections.lifeboat.k8s.plugins.module_utils._cloud.azure.api import Arm
from ansible_collections.lifeboat.k8s.plugins.module_utils._cloud.clouds import Clouds
from ansible_collections.lifeboat.k8s.plugins.module_utils._cloud.gcp.api import Compute
from ansible_collections.lifeboat.k8s.plugins.module_utils._cloud.model import DiskRef
from ansible_collections.lifeboat.k8s.plugins.module_utils._cloud.patience import Deadline
from ansible_collections.lifeboat.k8s.plugins.module_utils._cloud.topology import aws_region

RUN_TAG = "contract-test-run"
PATIENCE = 1800
_MARKS = ("kubernetes.io/created-for/pvc/namespace", "kubernetes.io/created-for/pvc/name")


class Account:
    """Everything that it makes, or that `clouds` makes, carries `RUN_TAG`. It deletes only what carries this run's."""

    def __init__(self, run, zone, group):
        self.run, self.zone, self.tags = run, zone, {RUN_TAG: run}
        self.clouds = Clouds(timeout=PATIENCE, given_tags=self.tags)
        self.place = self.clouds.provider(self.cloud).resolve(self._place(group))
        self._api = self.api(self.clouds.options(self.cloud))

    def create_disk(self, claim="data"):
        """Empty, of the cheapest type and size, and marked as a driver would for a PVC of namespace `run`."""
        ref = self._create(
            f"contract-{self.run}-{uuid.uuid4().hex[:8]}", dict(zip(_MARKS, (self.run, claim), strict=True))
        )
        deadline = Deadline(PATIENCE)
        while not (found := next((disk for disk in self.disks() if disk.ref.name == ref.name), None)):
            deadline.pause(f"disk {ref} to be listed")
        return found

    def disks(self):
        return [disk for disk in self.clouds.disks(self.place) if disk.tags.get(RUN_TAG) == self.run]

    def delete_disk(self, disk):
        assert disk.tags[RUN_TAG] == self.run
        self._delete(disk.ref)

    def sweep(self):
        """Raises if anything stays."""
        snapshots = [each for each in self.clouds.own_snapshots(self.place) if each.tags.get(RUN_TAG) == self.run]
        self.clouds.wait(snapshots, "ready")
        results = self.clouds.each(self._delete, self._every_disk()) + self.clouds.each(self.clouds.delete, snapshots)
        if errors := [str(result) for result in results if isinstance(result, Exception)]:
            raise RuntimeError(f"Not all of run {self.run} was removed; use SWEEP={self.run}. {' '.join(errors)}")


class Aws(Account):
    cloud, api, size_gib = "aws", Ec2, 1

    def _place(self, group):
        return DiskRef("aws", "", region=aws_region(self.zone))

    def _create(self, name, marks):
        tags = tag_spec("volume", self.tags | marks | {"Name": name})
        settings = {"AvailabilityZone": self.zone, "Size": self.size_gib, "VolumeType": "gp3", "ClientToken": name}
        made = self._api.call(self.place.region, "create_volume", "make a disk", TagSpecifications=tags, **settings)
        return DiskRef("aws", made["VolumeId"])

    def _every_disk(self):
        filters = [{"Name": f"tag:{RUN_TAG}", "Values": [self.run]}]
        listed = self._api.pages(self.place.region, "describe_volumes", "list disks", "Volumes", Filters=filters)
        return [DiskRef("aws", raw["VolumeId"]) for raw in listed if not raw["State"].startswith("delet")]

    def _delete(self, ref):
        self._api.call(self.place.region, "delete_volume", f"delete disk {ref}", VolumeId=ref.name)


class Gcp(Account):
    cloud, api, size_gib = "gcp", Compute, 10

    def _place(self, group):
        return DiskRef("gcp", "")

    def _operate(self, method, **request):
        project, what = self.place.account, f"{method} a disk"
        operation = self._api.start("Disks", method, what, project=project, zone=self.zone, **request)
        self._api.finish(project, operation, what, Deadline(PATIENCE))

    def _create(self, name, marks):
        body = {"name": name, "sizeGb": self.size_gib, "labels": self.tags, "description": json.dumps(marks)}
        self._operate("insert", disk_resource=body)
        return DiskRef("gcp", name)

    def _every_disk(self):
        pages = self._api.pages("Disks", "list", "list disks", project=self.place.account, zone=self.zone)
        listed = (raw for page in pages for raw in page.get("items", []))
        return [DiskRef("gcp", raw["name"]) for raw in listed if raw.get("labels", {}).get(RUN_TAG) == self.run]

    def _delete(self, ref):
        self._operate("delete", disk=ref.name)


class Azure(Account):
    cloud, api, size_gib = "azure", Arm, 4

    def _place(self, group):
        return DiskRef("azure", "", group=group)

    def _create(self, name, marks):
        location, _, number = self.zone.rpartition("-")
        body = {
            "location": location,
            "zones": [number],
            "sku": {"name": "StandardSSD_LRS"},
            "tags": self.tags | {key.replace("/", "-"): value for key, value in marks.items()},
            "properties": {"creationData": {"createOption": "Empty"}, "diskSizeGB": self.size_gib},
        }
        self._api.put(self.place.account, "disks", self.place.group, name, body, "make a disk", Deadline(PATIENCE))
        return DiskRef("azure", name)

    def _every_disk(self):
        listed = self._api.list_all(self.place.account, "disks", self.place.group)
        return [DiskRef("azure", raw["name"]) for raw in listed if raw.get("tags", {}).get(RUN_TAG) == self.run]

    def _delete(self, ref):
        self._api.delete(self.place.account, "disks", self.place.group, ref.name, "delete a disk", Deadline(PATIENCE))


ACCOUNTS = {account.cloud: account for account in (Aws, Gcp, Azure)}
