"""The EC2 actions on volumes and snapshots. moto makes the resources; this layer gives them a life cycle."""

import re
import time

from ..model import COMPLETED, FAILED, PENDING, ApiError, Stored
from ..schema import present
from . import rules, wire
from .rules import invalid, tag_list, tag_map

_RECYCLED_FIELDS = ("VolumeId", "VolumeType", "Size", "Iops", "Throughput", "AvailabilityZone", "SnapshotId")
_ROOT_DEVICE = "/dev/xvda"
_MOST_EXCLUDED = 40
_WEEK = 7 * 24 * 3600


def region_of_zone(zone):
    return re.match(r"\D+\d+", zone)[0]


def _device(volume):
    return _ROOT_DEVICE if volume.private.get("is_boot") else f"/dev/xvd{volume.serial}"


class Resources:
    """An action such as CreateVolume is the method `create_volume`."""

    def __init__(self, cloud):
        self.cloud = cloud
        self._regions, self._client_tokens, self._recycled = {}, {}, {}

    def moto(self, region):
        from .moto_region import MotoRegion

        if region not in self._regions:
            self._regions[region] = MotoRegion(region)
        return self._regions[region]

    def _find(self, store, kind, region, identifiers):
        for identifier in identifiers:
            rules.check_id(identifier, kind)
        missing = [i for i in identifiers if i not in store or store[i].private["region"] != region]
        if missing:
            raise ApiError(400, f"Invalid{kind}.NotFound", f"The {kind.lower()} '{','.join(missing)}' does not exist.")
        return [store[identifier] for identifier in dict.fromkeys(identifiers)]

    def _volume(self, region, identifier):
        return self._find(self.cloud.stored_disks, "Volume", region, [identifier])[0]

    def _snapshot(self, region, identifier):
        return self._find(self.cloud.stored_snapshots, "Snapshot", region, [identifier])[0]

    def _select(self, store, kind, region, params):
        if named := params.get(f"{kind}Ids"):
            if "MaxResults" in params:
                message = f"The parameter {kind.lower()}Set cannot be used with the parameter maxResults"
                raise ApiError(400, "InvalidParameterCombination", message)
            return self._find(store, kind, region, named)
        return [stored for stored in store.values() if stored.private["region"] == region]

    def _listing(self, kind, items, show, params):
        token = None
        if params.get("MaxResults", 5) < 5:
            raise invalid(f"Value ( {params['MaxResults']} ) for parameter maxResults is invalid. The least is 5.")
        if not params.get(f"{kind}Ids"):
            asked = min(params.get("MaxResults", 0), 1000 if kind == "Snapshot" else 500)
            refuse = ApiError(400, "InvalidPaginationToken", "The pagination token is invalid.")
            items, token = self.cloud.page(items, params.get("NextToken"), asked, refuse)
        return present(**{f"{kind}s": [show(stored) for stored in items]}, NextToken=token)

    # Volumes

    def show_disk(self, stored):
        state = {PENDING: "creating", COMPLETED: "available", FAILED: "error"}[stored.state]
        shown = stored.fields | {"State": state, "CreateTime": wire.timestamp(stored.created)}
        if machine := stored.private.get("machine"):
            attachment = {"InstanceId": machine, "VolumeId": stored.id, "State": "attached", "Device": _device(stored)}
            shown |= {"State": "in-use", "Attachments": [attachment]}
        return {name: value for name, value in shown.items() if name != "Tags" or value}

    def _zone(self, region, params):
        name, zone_id = params.get("AvailabilityZone"), params.get("AvailabilityZoneId")
        if bool(name) == bool(zone_id):
            raise ApiError(400, "MissingParameter", "Specify one of AvailabilityZone and AvailabilityZoneId.")
        for zone in self.moto(region).all_zones():
            if zone.name == name or zone.zone_id == zone_id:
                return zone
        raise ApiError(400, "InvalidZone.NotFound", f"The zone '{name or zone_id}' does not exist.")

    def _restorable(self, region, identifier):
        snapshot = self._snapshot(region, identifier)
        if snapshot.state != COMPLETED:
            raise ApiError(400, "IncorrectState", f"Snapshot is in invalid state - {self._state(snapshot)}")
        if snapshot.fields["StorageTier"] == "archive":
            raise ApiError(400, "IncorrectState", f"Snapshot {identifier} is archived; restore it first.")
        return snapshot

    def new_volume(self, region, params, fail=False):
        zone, tags = self._zone(region, params), rules.specified_tags(params, "volume")
        snapshot = self._restorable(region, params["SnapshotId"]) if params.get("SnapshotId") else None
        rules.check_ranges(params, snapshot and snapshot.fields["VolumeSize"])
        volume = self.moto(region).new_volume(zone.name, params)
        kind = params.get("VolumeType", "gp2")
        key = params.get("KmsKeyId") or (snapshot and snapshot.fields.get("KmsKeyId")) or volume.kms_key_id
        fields = present(
            VolumeId=volume.id,
            Size=volume.size,
            SnapshotId=snapshot.id if snapshot else "",
            AvailabilityZone=zone.name,
            AvailabilityZoneId=zone.zone_id,
            VolumeType=kind,
            Iops=min(max(3 * volume.size, 100), 16000) if kind == "gp2" else volume.iops,
            Throughput=volume.throughput or (125 if kind.startswith("gp3") else None),
            Encrypted=bool(key),
            KmsKeyId=key,
            MultiAttachEnabled=bool(volume.multi_attach_enabled),
            OutpostArn=params.get("OutpostArn"),
            Attachments=[],
            Operator={"Managed": False},
            Tags=tags,
        )
        stored = Stored(volume.id, fields, snapshot.content if snapshot else "", source=snapshot)
        stored.private["region"] = region
        self.cloud.stored_disks[stored.id] = stored
        usable_key = key in (None, self.moto(region).default_kms_key_id, *self.cloud.keys)
        self.cloud.later(1, lambda: setattr(stored, "state", COMPLETED if usable_key and not fail else FAILED))
        return stored

    def create_volume(self, region, params, fail):
        token = params.get("ClientToken")
        if token and len(token) > 64:
            raise invalid("The client token must be at most 64 characters long.")
        if (region, token) in self._client_tokens:
            earlier, stored = self._client_tokens[region, token]
            if earlier != params or stored.state == FAILED or stored.id not in self.cloud.stored_disks:
                message = "The client token you have provided is associated with a different or unusable request."
                raise ApiError(400, "IdempotentParameterMismatch", message)
        else:
            stored = self.new_volume(region, params, fail)
            if token:
                self._client_tokens[region, token] = params, stored
        return self.show_disk(stored)

    def describe_volumes(self, region, params):
        matches = rules.matcher(params.get("Filters", ()), rules.VOLUME_FILTERS)
        with_hidden = params.get("VolumeIds") or params.get("IncludeManagedResources")
        volumes = [
            stored
            for stored in self._select(self.cloud.stored_disks, "Volume", region, params)
            if (with_hidden or not stored.fields["Operator"].get("HiddenByDefault")) and matches(self.show_disk(stored))
        ]
        return self._listing("Volume", volumes, self.show_disk, params)

    def remove_volume(self, stored, recycle=False):
        del self.cloud.stored_disks[stored.id]
        if recycle:
            stored.private["recycled"] = time.time()
            self._recycled[stored.id] = stored

    def delete_volume(self, region, params):
        self.remove_volume(self._volume(region, params.get("VolumeId")))

    def _show_recycled(self, stored):
        entered = stored.private["recycled"]
        times = {"CreateTime": stored.created, "RecycleBinEnterTime": entered, "RecycleBinExitTime": entered + _WEEK}
        kept = {name: stored.fields[name] for name in _RECYCLED_FIELDS if name in stored.fields}
        return kept | {name: wire.timestamp(seconds) for name, seconds in times.items()}

    def list_volumes_in_recycle_bin(self, region, params):
        volumes = self._select(self._recycled, "Volume", region, params)
        return self._listing("Volume", volumes, self._show_recycled, params)

    def restore_volume_from_recycle_bin(self, region, params):
        [stored] = self._find(self._recycled, "Volume", region, [params.get("VolumeId")])
        self.cloud.stored_disks[stored.id] = self._recycled.pop(stored.id)
        stored.state = PENDING
        self.cloud.later(1, lambda: setattr(stored, "state", COMPLETED))
        return {"Return": True}

    # Snapshots

    def _state(self, snapshot):
        return "error" if snapshot.state == FAILED else snapshot.state

    def show_snapshot(self, stored):
        shown = stored.fields | {
            "State": self._state(stored),
            "Progress": f"{self.cloud.percent(stored)}%",
            "StartTime": wire.timestamp(stored.created),
        }
        if stored.state == FAILED:
            shown["StateMessage"] = "An internal error stopped the snapshot."
        return {name: value for name, value in shown.items() if name != "Tags" or value}

    def new_snapshot(self, region, params, fail=False):
        volume, tags = self._volume(region, params.get("VolumeId")), rules.specified_tags(params, "snapshot")
        description = params.get("Description", "")
        if len(description) > 255:
            raise invalid("The description must be at most 255 characters long.")
        if volume.state != COMPLETED:
            raise ApiError(400, "IncorrectState", f"Volume '{volume.id}' is '{self.show_disk(volume)['State']}'.")
        if self.cloud.too_many_pending(volume, 1 if volume.fields["VolumeType"] in ("st1", "sc1") else 5):
            message = "Maximum allowed in-progress snapshots for a single volume exceeded."
            raise ApiError(400, "ConcurrentSnapshotLimitExceeded", message)
        stored = Stored("", {}, volume.content, source=volume, private={"region": region})
        if not self.cloud.admit(stored, volume.id, 1, 15):
            message = "The maximum per volume CreateSnapshot request rate has been exceeded."
            raise ApiError(400, "SnapshotCreationPerVolumeRateExceeded", message)
        snapshot = self.moto(region).create_snapshot(volume.id, description)
        stored.id = snapshot.id
        stored.fields = present(
            SnapshotId=snapshot.id,
            VolumeId=volume.id,
            VolumeSize=snapshot.volume_size,
            OwnerId=snapshot.owner_id,
            Description=description,
            Encrypted=snapshot.encrypted,
            KmsKeyId=volume.fields.get("KmsKeyId"),
            StorageTier="standard",
            Tags=tags,
        )
        self.cloud.stored_snapshots[stored.id] = stored
        self.cloud.later(1, lambda: setattr(stored, "state", FAILED if fail else COMPLETED), holdable=True)
        return stored

    def create_snapshot(self, region, params, fail):
        # Lists leave out an empty tag set. This reply has one, and amazon.aws counts on it.
        shown = {"Tags": []} | self.show_snapshot(self.new_snapshot(region, params, fail)) | {"Progress": ""}
        return {name: value for name, value in shown.items() if name != "StorageTier"}

    def create_snapshots(self, region, params, fail):
        """All or none, with the same tags and start, of whatever is attached by now and is not left out."""
        wanted = params.get("InstanceSpecification", {})
        volumes, excluded = self._attached(region, wanted.get("InstanceId")), wanted.get("ExcludeDataVolumeIds", ())
        if "CopyTagsFromSource" in params:
            raise invalid("CopyTagsFromSource is not simulated.")
        if len(excluded) > _MOST_EXCLUDED:
            raise invalid(f"At most {_MOST_EXCLUDED} volumes can be excluded.")
        data = [volume.id for volume in volumes if not volume.private.get("is_boot")]
        if wrong := [name for name in excluded if name not in data]:
            raise invalid(f"{wrong[0]} is not a data volume of the instance.")
        boot = [] if wanted.get("ExcludeBootVolume") else [volume.id for volume in volumes if volume.id not in data]
        made = []
        try:
            for name in [*boot, *(name for name in data if name not in excluded)]:
                made.append(self.new_snapshot(region, params | {"VolumeId": name}, fail))
        except ApiError:
            for stored in made:
                self.delete_snapshot(region, {"SnapshotId": stored.id})
                stored.created = 0  # It does not count against its volume's rate.
            raise
        shown = []
        for stored in made:
            stored.created = made[0].created
            whole = self.show_snapshot(stored) | {"Progress": ""}
            shown.append({name: value for name, value in whole.items() if name not in ("StorageTier", "KmsKeyId")})
        return {"Snapshots": shown}

    def _attached(self, region, instance):
        """An instance is there as long as it has a boot volume."""
        volumes = [each for each in self.cloud.stored_disks.values() if each.private.get("machine") == instance]
        if not any(each.private.get("is_boot") and each.private["region"] == region for each in volumes):
            raise ApiError(400, "InvalidInstanceID.NotFound", f"The instance ID '{instance}' does not exist")
        return volumes

    def describe_instances(self, region, params):
        if not params.get("InstanceIds"):
            raise invalid("Only a lookup of instances by ID is simulated.")
        reservations = []
        for instance in params["InstanceIds"]:
            devices = [
                {"DeviceName": _device(volume), "Ebs": {"VolumeId": volume.id, "Status": "attached"}}
                for volume in self._attached(region, instance)
            ]
            shown = {"InstanceId": instance, "RootDeviceName": _ROOT_DEVICE, "BlockDeviceMappings": devices}
            reservations.append({"OwnerId": wire.ACCOUNT, "Instances": [shown]})
        return {"Reservations": reservations}

    def describe_snapshots(self, region, params):
        matches = rules.matcher(params.get("Filters", ()), rules.SNAPSHOT_FILTERS)
        owners = [wire.ACCOUNT if owner == "self" else owner for owner in params.get("OwnerIds", ())]
        snapshots = [
            stored
            for stored in self._select(self.cloud.stored_snapshots, "Snapshot", region, params)
            if (not owners or stored.fields["OwnerId"] in owners) and matches(self.show_snapshot(stored))
        ]
        return self._listing("Snapshot", snapshots, self.show_snapshot, params)

    def delete_snapshot(self, region, params):
        stored = self._snapshot(region, params.get("SnapshotId"))
        self.moto(region).delete_snapshot(stored.id)
        del self.cloud.stored_snapshots[stored.id]

    def restore_snapshot_tier(self, region, params):
        stored = self._snapshot(region, params.get("SnapshotId"))
        if stored.fields["StorageTier"] != "archive":
            raise ApiError(400, "IncorrectState", f"Snapshot {stored.id} is not archived.")
        self.cloud.later(1, lambda: stored.fields.update(StorageTier="standard"), holdable=True)
        return present(
            SnapshotId=stored.id,
            RestoreStartTime=wire.timestamp(time.time()),
            RestoreDuration=params.get("TemporaryRestoreDays"),
            IsPermanentRestore=bool(params.get("PermanentRestore")),
        )

    # Tags and zones

    def _tagged(self, region, params):
        return [(self._snapshot if i.startswith("snap-") else self._volume)(region, i) for i in params["Resources"]]

    def create_tags(self, region, params):
        for stored in self._tagged(region, params):
            stored.fields["Tags"] = rules.with_tags(tag_map(stored.fields), params.get("Tags", []))

    def delete_tags(self, region, params):
        for stored in self._tagged(region, params):
            tags = tag_map(stored.fields)
            for tag in params.get("Tags", tag_list(tags)):
                if tag["Key"] in tags and tag.get("Value", tags[tag["Key"]]) == tags[tag["Key"]]:
                    del tags[tag["Key"]]
            stored.fields["Tags"] = tag_list(tags)

    def describe_availability_zones(self, region, params):
        known = {"zone-name": "ZoneName", "zone-id": "ZoneId", "region-name": "RegionName", "state": "State"}
        named = [{"Name": n, "Values": params[f"{f}s"]} for n, f in known.items() if params.get(f"{f}s")]
        matches = rules.matcher([*params.get("Filters", ()), *named], known)
        zones = [
            {"ZoneName": zone.name, "ZoneId": zone.zone_id, "RegionName": region, "State": "available"}
            for zone in self.moto(region).all_zones()
        ]
        return {"AvailabilityZones": list(filter(matches, zones))}
