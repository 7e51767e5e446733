"""EC2's rules that moto lacks: IDs, tags, filters and ranges."""

import re

from ..model import ApiError

_SIZES = {
    "standard": (1, 1024),
    "gp2": (1, 16384),
    "gp3": (1, 65536),
    "gp3a": (1, 65536),
    "io1": (4, 16384),
    "io2": (4, 65536),
    "io2a": (4, 65536),
    "st1": (125, 16384),
    "sc1": (125, 16384),
}
_IOPS = {"gp3": (3000, 80000), "gp3a": (1000, 80000), "io1": (100, 64000), "io2": (100, 256000), "io2a": (100, 256000)}

_IOPS_PER_GIB = {"gp3": 500, "io1": 50, "io2": 1000}

VOLUME_FILTERS = {
    "volume-id": "VolumeId",
    "volume-type": "VolumeType",
    "availability-zone": "AvailabilityZone",
    "availability-zone-id": "AvailabilityZoneId",
    "encrypted": "Encrypted",
    "multi-attach-enabled": "MultiAttachEnabled",
    "size": "Size",
    "snapshot-id": "SnapshotId",
    "status": "State",
}
SNAPSHOT_FILTERS = {
    "snapshot-id": "SnapshotId",
    "volume-id": "VolumeId",
    "volume-size": "VolumeSize",
    "description": "Description",
    "encrypted": "Encrypted",
    "owner-id": "OwnerId",
    "progress": "Progress",
    "status": "State",
    "storage-tier": "StorageTier",
}


def invalid(message):
    return ApiError(400, "InvalidParameterValue", message)


def tag_map(fields):
    return {tag["Key"]: tag.get("Value", "") for tag in fields.get("Tags", ())}


def tag_list(tags):
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def check_id(identifier, kind):
    prefix = {"Volume": "vol", "Snapshot": "snap"}[kind]
    if not identifier:
        raise ApiError(400, "MissingParameter", f"The request must contain the parameter {kind.lower()}Id")
    if not re.fullmatch(rf"{prefix}-([0-9a-f]{{8}}|[0-9a-f]{{17}})", identifier):
        message = f"Value ({identifier}) for parameter {kind.lower()}Id is invalid. Expected: '{prefix}-...'."
        raise ApiError(400, f"Invalid{kind}ID.Malformed", message)


def with_tags(existing, added):
    """The tag list after adding `added` to the map `existing`."""
    keys = [tag.get("Key", "") for tag in added]
    for key, tag in zip(keys, added, strict=True):
        if not 0 < len(key) <= 127:
            raise invalid("Tag key must be 1 to 127 characters long")
        if len(tag.get("Value", "")) > 256:
            raise invalid("Tag value exceeds the maximum length of 256 characters")
        if key.lower().startswith("aws:"):
            raise invalid("Tag keys starting with 'aws:' are reserved for internal use")
        if keys.count(key) > 1:
            raise invalid(f"Duplicate tag key '{key}' specified.")
    tags = existing | tag_map({"Tags": added})
    if sum(not key.startswith("aws:") for key in tags) > 50:
        raise ApiError(400, "TagLimitExceeded", "The maximum number of Tags for a resource has been reached.")
    return tag_list(tags)


def specified_tags(params, resource_type):
    added = []
    for specification in params.get("TagSpecifications", ()):
        if (given := specification.get("ResourceType")) != resource_type:
            raise invalid(f"'{given}' is not a valid taggable resource type for this operation.")
        if not specification.get("Tags"):
            raise invalid("Tag specification must have at least one tag")
        added += specification["Tags"]
    return with_tags({}, added)


def check_ranges(params, snapshot_size):
    kind = params.get("VolumeType", "gp2")
    if kind not in _SIZES:
        raise invalid(f"Value ({kind}) for parameter volumeType is invalid.")
    size = params.get("Size", snapshot_size)
    if snapshot_size and size < snapshot_size:
        raise invalid(f"Volume of {size}GiB is too small; minimum is {snapshot_size}GiB.")
    for name, value, limits in (
        ("size", size, _SIZES[kind]),
        ("iops", params.get("Iops"), _IOPS.get(kind)),
        ("throughput", params.get("Throughput"), (125, 2000)),
    ):
        if value is not None and limits and not limits[0] <= value <= limits[1]:
            raise invalid(f"Volume {name} of {value} is outside {limits[0]} to {limits[1]} for {kind}.")
    iops = params.get("Iops")
    if iops and kind in _IOPS_PER_GIB and iops > most_iops(kind, size):
        raise invalid(f"Iops to volume size ratio of {iops / size:f} is too high; maximum is {_IOPS_PER_GIB[kind]}.")


def most_iops(kind, size):
    """A type's least figure is allowed at any size."""
    least, most = _IOPS[kind]
    return max(least, min(most, _IOPS_PER_GIB[kind] * size))


def _pattern(values):
    """Filter values take the wildcards * and ?, which a backslash escapes."""
    wildcards = {"*": ".*", "?": ".?"}
    choices = (
        "".join(wildcards.get(piece) or re.escape(piece[-1]) for piece in re.findall(r"\\?.", value, re.DOTALL))
        for value in values
    )
    return re.compile("|".join(choices), re.DOTALL)


def _values(shown, name, known):
    if name in known:
        value = shown.get(known[name], "")
        return [str(value).lower() if isinstance(value, bool) else str(value)]
    tags = tag_map(shown)
    return list(tags) if name == "tag-key" else [value for key, value in tags.items() if f"tag:{key}" == name]


def matcher(filters, known):
    """A test of a described resource: all filters must hold, each by any of its values."""
    count = sum(len(item.get("Values", ())) for item in filters)
    if count > 200:
        raise ApiError(400, "FilterLimitExceeded", "The maximum number of filter values specified on a call is 200")
    patterns = [(item.get("Name", "null"), _pattern(item.get("Values", ()))) for item in filters]
    for name, _ in patterns:
        if name not in known and name != "tag-key" and not name.startswith("tag:"):
            raise invalid(f"The filter '{name}' is invalid")
    return lambda shown: all(any(map(pattern.fullmatch, _values(shown, name, known))) for name, pattern in patterns)
