"""EBS: the test API."""

import copy
import dataclasses
import os
import uuid

from ..base import Cloud
from ..model import Stored
from ..schema import merged, present
from ..server import Server
from ..volumes import ZONE_LABEL
from . import wire
from .api import Ec2Api
from .resources import region_of_zone
from .rules import most_iops, tag_list, tag_map

AUTO_MODE_DRIVER = "ebs.csi.eks.amazonaws.com"


class Aws(Cloud):
    name = "aws"
    driver = "ebs.csi.aws.com"
    drivers = frozenset({driver, AUTO_MODE_DRIVER})
    in_tree_field = "awsElasticBlockStore"
    in_tree_provisioner = "kubernetes.io/aws-ebs"
    topology_key = ZONE_LABEL
    region = "us-east-1"
    zones = ("us-east-1a", "us-east-1b", "us-east-1c")
    account = wire.ACCOUNT
    key = f"arn:aws:kms:{region}:{account}:key/11111111-2222-4333-8444-555555555555"
    fast_type = "gp3"

    def _restore_defaults(self):
        super()._restore_defaults()
        # The driver's IAM policy lets it attach only disks with these tags and values.
        self.attach_needs = {}

    def start(self):
        super().start()
        self._sts = Server(lambda call: self._serve(dataclasses.replace(call, service="sts")))

    def stop(self):
        if self._server:
            self._sts.stop()
        super().stop()

    @property
    def env(self):
        return {
            "AWS_ACCESS_KEY_ID": wire.ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": wire.SECRET_KEY,
            "AWS_REGION": self.region,
            "AWS_DEFAULT_REGION": self.region,
            "AWS_URL": self.url,
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ENDPOINT_URL_STS": self._sts.url,
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    @property
    def wrong_env(self):
        return self.env | {"AWS_SECRET_ACCESS_KEY": "wrong-aws-secret"}

    def delete_disk(self, disk, recycle=False):
        """With `recycle`, act as if a Recycle Bin retention rule covered the volume."""
        with self.settled():
            self.api.resources.remove_volume(self.stored_disks[getattr(disk, "id", disk)], recycle)

    def create_instance(self, *disks):
        """An instance with a boot volume of its own, and these disks attached. Returns its ID."""
        instance, boot = f"i-{uuid.uuid4().hex[:17]}", self.create_disk(content="an operating system")
        for disk in (boot, *disks):
            self.attach(disk, instance)
        self.stored_disks[boot.id].private["is_boot"] = True
        return instance

    def archive(self, snapshot):
        with self.settled():
            self.stored_snapshots[getattr(snapshot, "id", snapshot)].fields["StorageTier"] = "archive"

    def copy_snapshot(self, snapshot, key):
        """A copy in the same region, with the tags and another key. Its volume ID is arbitrary."""
        with self.settled():
            source, name = self.stored_snapshots[getattr(snapshot, "id", snapshot)], f"snap-{uuid.uuid4().hex[:17]}"
            own = {"SnapshotId": name, "VolumeId": f"vol-{uuid.uuid4().hex[:17]}", "KmsKeyId": key, "Encrypted": True}
            fields = copy.deepcopy(source.fields) | own
            stored = Stored(name, fields, source.content, source.state, source.source, dict(source.private))
            moto = self.api.resources.moto(source.private["region"])
            moto.snapshots[name] = moto.snapshots[source.id]
            self.stored_snapshots[name] = stored
            self.keys.add(key)
            return self._snapshot_view(stored)

    def modify_disk(self, disk, **fields):
        """As ModifyVolume does, in place."""
        with self.settled():
            self.stored_disks[disk.id].fields.update(fields)

    def can_attach(self, disk):
        return disk.ready and self.attach_needs.items() <= disk.tags.items()

    def region_of(self, disk):
        return region_of_zone(disk.zones[0])

    def locate(self, pv):
        spec = pv["spec"]
        handle = spec["csi"]["volumeHandle"] if "csi" in spec else spec[self.in_tree_field]["volumeID"]
        return handle.rpartition("/")[2] if handle.startswith("aws://") and "csi" not in spec else handle

    def provision(self, driver, name, size_gib, zone, parameters):
        owner, cluster = {"ebs.csi.aws.com/cluster": "true"}, self.cluster_name
        if driver == AUTO_MODE_DRIVER:
            owner = {"eks:eks-cluster-name": cluster or "lab"}
        elif cluster:
            owner |= dict.fromkeys(("KubernetesCluster", "ebs.csi.aws.com/cluster-name"), cluster)
            owner |= {f"kubernetes.io/cluster/{cluster}": "owned", "Name": f"{cluster}-dynamic-{name}"}
        kind = parameters.get("type", "gp3")
        iops = int(parameters.get("iops", 0)) or int(parameters.get("iopspergb", 0)) * size_gib
        if iops and kind in ("gp3", "io1", "io2"):  # the driver caps the figure, where EC2 would refuse it
            parameters = parameters | {"iops": min(iops, most_iops(kind, size_gib))}
        return self.create_disk(
            name,
            size_gib=size_gib,
            zone=zone,
            tags=owner | {"CSIVolumeName": name} | self._created_for(name, parameters),
            key=parameters.get("kmskeyid"),
            fields={"Encrypted": True} if parameters.get("encrypted") == "true" else None,
            **present(type=parameters.get("type")),
            **{option: int(parameters[option]) for option in ("iops", "throughput") if option in parameters},
        )

    def _new_api(self):
        return Ec2Api(self)

    def _create_disk(
        self,
        name,
        size_gib,
        zone,
        key,
        type=None,
        iops=None,
        throughput=None,
        tags=None,
        regional=False,
        fields=None,
        hidden=False,
    ):
        if regional:
            raise ValueError("EBS has no regional volumes.")
        zone = zone or self.zones[0]
        params = present(
            AvailabilityZone=zone,
            Size=size_gib,
            VolumeType=type or "gp3",
            Iops=iops,
            Throughput=throughput,
            KmsKeyId=key,
            Encrypted=bool(key),
        )
        self.api.resources.moto(region_of_zone(zone)).add_zone(zone)
        stored = self.api.resources.new_volume(region_of_zone(zone), merged(params, fields))
        # Set past the API's checks, since AWS's own services do write `aws:` tags.
        stored.fields["Tags"] = tag_list(tags or {})
        stored.private["name"] = name
        if hidden:
            stored.fields["Operator"] = {"Managed": True, "Principal": "eks.amazonaws.com", "HiddenByDefault": True}
        return stored

    def _create_snapshot(self, source, name, tags, fields):
        stored = self.api.resources.new_snapshot(source.private["region"], {"VolumeId": source.id})
        stored.fields |= {"Tags": tag_list(present(Name=name) | tags)} | (fields or {})
        return stored

    def _resize(self, stored, size_gib):
        volume = self.api.resources.moto(stored.private["region"]).get_volume(stored.id)
        stored.fields["Size"] = volume.size = size_gib

    def _disk_facts(self, raw):
        return {
            # EBS volumes have no names; one made through the API goes by its ID.
            "name": self.stored_disks[raw["VolumeId"]].private.get("name", raw["VolumeId"]),
            "zones": (raw["AvailabilityZone"],),
            "regional": False,
            "size_gib": raw["Size"],
            "type": raw["VolumeType"],
            "iops": raw.get("Iops"),
            "throughput": raw.get("Throughput"),
            "key": raw.get("KmsKeyId"),
            "tags": tag_map(raw),
        }

    def _name_and_tags(self, raw):
        return tag_map(raw).get("Name", raw["SnapshotId"]), tag_map(raw)

    def _in_tree_source(self, disk):
        return {"volumeID": f"aws://{disk.zones[0]}/{disk.id}"}
