"""EC2's actions, sign-in and errors."""

import re

from ..model import ApiError, Request
from ..schema import present
from . import wire
from .resources import Resources

# Action: the uniform operation, and whether it writes.
_ACTIONS = {
    "CreateVolume": ("create_disk", True),
    "DeleteVolume": ("delete_disk", True),
    "DescribeVolumes": ("list_disks", False),
    "CreateSnapshot": ("create_snapshot", True),
    "CreateSnapshots": ("create_snapshots", True),
    "DescribeInstances": ("get_instance", False),
    "DeleteSnapshot": ("delete_snapshot", True),
    "DescribeSnapshots": ("list_snapshots", False),
    "CreateTags": ("tag", True),
    "DeleteTags": ("tag", True),
    "ListVolumesInRecycleBin": ("recycle_bin", False),
    "RestoreVolumeFromRecycleBin": ("recycle_bin", True),
    "RestoreSnapshotTier": ("other", True),
    "DescribeAvailabilityZones": ("other", False),
}


class Ec2Api:
    def __init__(self, cloud):
        self.cloud = cloud
        self.resources = Resources(cloud)
        self.show_disk, self.show_snapshot = self.resources.show_disk, self.resources.show_snapshot

    def route(self, call):
        form = call.query | call.form
        action = form.get("Action", "")
        if action not in _ACTIONS or call.service:
            return Request("other", action), lambda: self._other(call.service, action)
        with self.cloud.lock:  # the first parse imports moto, which two threads must not do at once
            params = wire.parse(action, form)
        operation, write = _ACTIONS[action]
        named = params.get("VolumeIds") or params.get("SnapshotIds") or params.get("Resources") or []
        if named:
            operation = {"list_disks": "get_disk", "list_snapshots": "get_snapshot"}.get(operation, operation)
        target = params.get("VolumeId") or params.get("SnapshotId") or ",".join(named)
        # Faults can then be matched by a disk's name, as on the other clouds.
        name = self.cloud.stored_disks[target].private.get("name") if target in self.cloud.stored_disks else None
        logged = params | present(Region=wire.region(call), DiskName=name)
        request = Request(operation, action, write and not params.get("DryRun"), target, logged)
        return request, lambda: self._perform(request, wire.region(call), params)

    def _perform(self, request, region, params):
        if params.get("DryRun"):
            raise ApiError(412, "DryRunOperation", "Request would have succeeded, but DryRun flag is set.")
        handler = getattr(self.resources, re.sub("(?<=.)(?=[A-Z])", "_", request.action).lower())
        extra = {"fail": request.fault == "fail"} if request.operation.startswith("create") else {}
        return wire.result(request.action, handler(region, params, **extra))

    def _other(self, service, action):
        if (service, action) == ("sts", "GetCallerIdentity"):
            return wire.caller_identity()
        raise ApiError(400, "InvalidAction", f"The action {action} is not simulated, or not served at this address.")

    def authenticate(self, call, request):
        if wire.is_signed(call):
            return
        if request.action == "GetCallerIdentity":
            raise ApiError(403, "InvalidClientTokenId", "The security token included in the request is invalid.")
        raise ApiError(401, "AuthFailure", "AWS was not able to validate the provided access credentials")

    def refusal(self, request):
        if request.fault == "throttle":
            return ApiError(503, "RequestLimitExceeded", "Request limit exceeded.")
        asked = [tag["Key"] for each in request.params.get("TagSpecifications", ()) for tag in each.get("Tags", ())]
        untagged = request.operation.startswith("create") and self.cloud.missing_tags(asked)
        if request.fault == "deny" or untagged:
            message = f"You are not authorized to perform this operation: no policy allows ec2:{request.action}."
            return ApiError(403, "UnauthorizedOperation", message)
        if request.fault == "quota":
            kind = "Snapshot" if "snapshot" in request.operation else "Volume"
            return ApiError(400, f"{kind}LimitExceeded", f"You have exceeded your {kind.lower()} quota in this region.")
        if request.fault == "error" or (request.fault == "fail" and not request.operation.startswith("create")):
            return ApiError(500, "InternalError", "An internal error has occurred")
        return None

    def error_reply(self, error, request):
        return wire.failure(error, sts=request.action == "GetCallerIdentity")
