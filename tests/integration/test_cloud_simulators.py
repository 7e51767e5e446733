"""What all three simulators promise, seen through each vendor's own SDK."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from azure.core.exceptions import AzureError, ServiceResponseError
from botocore.exceptions import ClientError, ConnectionClosedError
from google.api_core.exceptions import GoogleAPICallError
from google.auth.exceptions import RefreshError

from lab.clouds import FORMS, NAMES, Clouds, Disconnect, sdk


class Failed(Exception):
    """An operation that was accepted and then failed."""


REFUSALS = (ClientError, GoogleAPICallError, AzureError, Failed)
DROPPED = (ConnectionClosedError, requests.ConnectionError, ServiceResponseError)
names = (f"made-{number}" for number in itertools.count())


def until(condition):
    deadline = time.monotonic() + 30
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


class Ec2:
    def __init__(self, cloud, env):
        self.ec2 = sdk.boto3_client(env)

    def begin_snapshot(self, disk):
        return self.ec2.create_snapshot(VolumeId=disk.id)["SnapshotId"]

    def snapshot(self, disk):
        identifier = self.begin_snapshot(disk)
        self._wait(lambda: self.ec2.describe_snapshots(SnapshotIds=[identifier])["Snapshots"][0])
        return identifier

    def restore(self, snapshot, zone):
        identifier = self.ec2.create_volume(SnapshotId=snapshot, AvailabilityZone=zone)["VolumeId"]
        self._wait(lambda: self.ec2.describe_volumes(VolumeIds=[identifier])["Volumes"][0])
        return identifier

    def _wait(self, read):
        until(lambda: read()["State"] not in ("pending", "creating"))
        if read()["State"] == "error":
            raise Failed("error")

    def delete_snapshot(self, snapshot):
        self.ec2.delete_snapshot(SnapshotId=snapshot)

    def disk_ids(self):
        return list(self.ec2.get_paginator("describe_volumes").paginate().search("Volumes[].VolumeId"))


class Gce:
    def __init__(self, cloud, env):
        self.project = cloud.project
        self.disks, self.snapshots, self.globals, self.zonals = (
            sdk.compute_client(env, name) for name in ("Disks", "Snapshots", "GlobalOperations", "ZoneOperations")
        )

    def begin_snapshot(self, disk):
        body = {"name": next(names), "source_disk": disk.id}
        return self.snapshots.insert_unary(project=self.project, snapshot_resource=body)

    def snapshot(self, disk):
        return self._wait(self.globals, self.begin_snapshot(disk))

    def restore(self, snapshot, zone):
        body = {"name": next(names), "source_snapshot": snapshot}
        operation = self.disks.insert_unary(project=self.project, zone=zone, disk_resource=body)
        return self._wait(self.zonals, operation, zone=zone)

    def _wait(self, client, operation, **scope):
        while operation.status.name != "DONE":
            operation = client.wait(project=self.project, operation=operation.name, **scope)
        if operation.error.errors:
            raise Failed(operation.error.errors[0].code)
        return operation.target_link

    def delete_snapshot(self, snapshot):
        self._wait(self.globals, self.snapshots.delete_unary(project=self.project, snapshot=snapshot.split("/")[-1]))

    def disk_ids(self):
        return [disk.self_link for _, scope in self.disks.aggregated_list(project=self.project) for disk in scope.disks]


class Arm:
    def __init__(self, cloud, env):
        self.cloud, self.client = cloud, sdk.azure_client(env)

    def _copy(self, operations, source, extra, **options):
        properties = {"creationData": {"createOption": "Copy", "sourceResourceId": source}}
        body = {"location": self.cloud.region, "properties": properties} | extra
        return operations.begin_create_or_update(self.cloud.group, next(names), body, **options)

    def begin_snapshot(self, disk):
        return self._copy(self.client.snapshots, disk.id, {}, polling=False)

    def snapshot(self, disk):
        return self._copy(self.client.snapshots, disk.id, {}).result().id

    def restore(self, snapshot, zone):
        return self._copy(self.client.disks, snapshot, {"zones": [zone[-1]]}).result().id

    def delete_snapshot(self, snapshot):
        self.client.snapshots.begin_delete(self.cloud.group, snapshot.split("/")[-1]).result()

    def disk_ids(self):
        return [disk.id for disk in self.client.disks.list()]


USERS = {"aws": Ec2, "gcp": Gce, "azure": Arm}


@pytest.fixture(scope="module")
def simulators(tmp_path_factory):
    with Clouds(tmp_path_factory.mktemp("clouds")) as running:
        yield running


@pytest.fixture(scope="module", params=NAMES)
def connected(simulators, request):
    cloud = simulators[request.param]
    return cloud, USERS[cloud.name](cloud, simulators.env)


@pytest.fixture
def cloud(connected):
    connected[0].reset()
    connected[0].delay = 0.01
    return connected[0]


@pytest.fixture
def user(connected):
    return connected[1]


def test_content_survives_snapshot_loss_and_restore_elsewhere(cloud, user):
    disk = cloud.create_disk(content="first", size_gib=20)
    snapshot = user.snapshot(disk)
    cloud.write(disk, "second")
    cloud.delete_disk(disk)

    restored = cloud.disk(user.restore(snapshot, cloud.zones[1]))

    assert (restored.content, restored.size_gib, restored.zones) == ("first", 20, (cloud.zones[1],))
    assert restored.source_snapshot == cloud.snapshot(snapshot).id
    assert cloud.disks() == [restored]
    user.delete_snapshot(snapshot)
    assert cloud.snapshots() == []
    assert [request.operation for request in cloud.writes] == ["create_snapshot", "create_disk", "delete_snapshot"]


def test_a_disk_keeps_what_it_was_made_with(cloud):
    asked = {"size_gib": 64, "type": cloud.fast_type, "iops": 4000, "throughput": 200, "key": cloud.key}
    disk = cloud.create_disk("data", zone=cloud.zones[2], tags={"team": "db"}, **asked)

    assert {name: getattr(disk, name) for name in asked} == asked
    assert (disk.name, disk.zones, disk.tags, disk.ready) == ("data", (cloud.zones[2],), {"team": "db"}, True)
    assert cloud.requests == []


def test_a_held_snapshot_has_its_content_but_cannot_be_restored(cloud, user):
    disk = cloud.create_disk(content="first")
    cloud.hold()
    user.begin_snapshot(disk)
    [snapshot] = until(lambda: [s for s in cloud.snapshots(disk) if s.content])
    cloud.write(disk, "second")
    time.sleep(3 * cloud.delay)

    with pytest.raises(REFUSALS, match=r"invalid state|not ready"):
        user.restore(snapshot.id, cloud.zones[0])
    assert cloud.snapshot(snapshot).state == "pending"
    cloud.release()
    assert cloud.disk(user.restore(snapshot.id, cloud.zones[0])).content == "first"


def test_only_ebs_fixes_the_content_when_the_call_returns(cloud, user):
    disk = cloud.create_disk(content="first")
    cloud.delay = 3600
    user.begin_snapshot(disk)

    assert [(s.state, s.content) for s in cloud.snapshots()] == [("pending", "first" if cloud.name == "aws" else "")]


def test_lists_come_in_pages(cloud, user):
    made = [cloud.create_disk(zone=zone) for zone in cloud.zones * 2]
    cloud.page_size = 4

    assert sorted(map(cloud.index, user.disk_ids())) == sorted(cloud.index(disk.id) for disk in made)
    assert [request.operation for request in cloud.requests if request.operation != "token"] == ["list_disks"] * 2


@pytest.mark.parametrize(
    ("fault", "words", "left"),
    [
        ("throttle", "RequestLimitExceeded|403 .*Rate Limit Exceeded|TooManyRequests", []),
        ("deny", "UnauthorizedOperation|403 .*compute.snapshots.create|AuthorizationFailed", []),
        ("quota", "SnapshotLimitExceeded|QUOTA_EXCEEDED|OperationNotAllowed", []),
        ("error", "InternalError|503 |InternalServerError", []),
        ("fail", "^error|INTERNAL_ERROR|InternalOperationError", ["failed"]),
    ],
)
def test_a_fault_hits_only_its_disk_and_only_so_often(cloud, user, fault, words, left):
    disk, other = cloud.create_disk(), cloud.create_disk()
    cloud.rate_limits = False
    cloud.inject("create_snapshot", fault, times=2, match=disk.name)

    user.snapshot(other)
    for _ in range(2):
        with pytest.raises(REFUSALS, match=words):
            user.snapshot(disk)
    user.snapshot(disk)

    assert [snapshot.state for snapshot in cloud.snapshots(disk)] == [*left, *left, "completed"]


def test_a_failed_restore_leaves_no_usable_disk(cloud, user):
    disk = cloud.create_disk()
    cloud.inject("create_disk", "fail")

    with pytest.raises(REFUSALS):
        user.restore(cloud.create_snapshot(disk).id, cloud.zones[0])
    assert [found.id for found in cloud.disks() if found.ready] == [disk.id]


def test_a_dropped_reply_comes_after_the_effect(cloud, user):
    cloud.inject("create_snapshot", "drop")

    with pytest.raises(DROPPED):
        user.begin_snapshot(cloud.create_disk())
    assert len(cloud.snapshots()) == 1
    assert [request.status for request in cloud.writes] == [None]


def test_hooks_surround_writes_and_can_cut_the_client_off(cloud, user):
    def disconnect(request):
        raise Disconnect

    seen = []
    cloud.before_write.append(lambda request: seen.append(("before", len(cloud.snapshots()))))
    cloud.after_write.append(lambda request: seen.append(("after", len(cloud.snapshots()))))
    user.snapshot(cloud.create_disk())
    cloud.before_write.append(disconnect)

    with pytest.raises(DROPPED):
        user.begin_snapshot(cloud.create_disk())
    assert seen == [("before", 0), ("after", 1), ("before", 1)]
    assert len(cloud.snapshots()) == 1


def test_wrong_credentials_are_refused(cloud):
    # google-auth answers a 401 by trying to refresh the token, and reports only that it cannot.
    with pytest.raises((*REFUSALS, RefreshError), match=r"AuthFailure|refresh the access token|AADSTS7000215"):
        USERS[cloud.name](cloud, cloud.wrong_env).disk_ids()
    assert cloud.requests[-1].status == 401


def test_a_mistyped_fault_is_an_error(cloud):
    for operation, fault in (("create_snapshoot", "deny"), ("get_disk", "slow"), ("get_disk", "fail")):
        with pytest.raises(ValueError, match=fault):
            cloud.inject(operation, fault)


def test_concurrent_snapshots_keep_their_own_content(cloud, user):
    disks = [cloud.create_disk(content=str(number)) for number in range(10)]
    with ThreadPoolExecutor(10) as pool:
        snapshots = list(pool.map(user.snapshot, disks))

    assert [cloud.snapshot(snapshot).content for snapshot in snapshots] == [disk.content for disk in disks]


@pytest.mark.parametrize("form", FORMS)
def test_the_backend_finds_the_disk_behind_a_volume(simulators, cloud, form):
    cloud.create_disk(content="another")
    disk = cloud.create_disk(content="first", zone=cloud.zones[1], regional=cloud.name != "aws")
    pv = cloud.pv(disk, form=form)
    [backend] = [backend for backend in simulators.backends if backend.owns(pv)]

    assert (backend.exists(pv), backend.read(pv)) == (True, "first")
    backend.write(pv, "second")
    assert cloud.disk(disk).content == "second"
    backend.delete(pv)
    assert not backend.exists(pv)
    assert [left.content for left in cloud.disks()] == ["another"]


def test_the_backend_provisions_once_by_storage_class_parameters(simulators, cloud):
    [backend] = [backend for backend in simulators.backends if cloud.driver in backend.drivers]
    parameters = {"skuName" if cloud.name == "azure" else "type": cloud.fast_type}

    sources = [backend.provision(cloud.driver, "pvc-1", 5, cloud.zones[1], parameters) for _ in range(2)]

    [disk] = cloud.disks()
    assert sources == [cloud.pv_source(disk)["csi"]] * 2
    assert (disk.type, disk.size_gib, disk.zones) == (cloud.fast_type, 5, (cloud.zones[1],))


def test_instances_share_nothing_and_stop_serving(cloud, tmp_path):
    cloud.create_disk()
    with Clouds(tmp_path) as others:
        user = USERS[cloud.name](others[cloud.name], others.env)
        assert user.disk_ids() == []

    with pytest.raises(Exception, match=r"(?i)connect"):
        user.disk_ids()
