"""The providers' contract, as far as a cloud's API alone can show it. `make test-cloud` runs it; `make test` does not.

No machine reads the disks, so their content is not checked.
"""

import os
import re
import uuid
from dataclasses import replace

import pytest
from account.accounts import ACCOUNTS, PATIENCE, RUN_TAG

from ansible_collections.lifeboat.k8s.plugins.module_utils._cloud.clouds import unwrap
from ansible_collections.lifeboat.k8s.plugins.module_utils._cloud.disk_types import type_of
from ansible_collections.lifeboat.k8s.plugins.module_utils._cloud.marks import marks_of
from ansible_collections.lifeboat.k8s.plugins.module_utils._cloud.model import RestoreRequest, SnapshotRequest
from ansible_collections.lifeboat.k8s.plugins.module_utils._cloud.patience import Deadline
from ansible_collections.lifeboat.k8s.plugins.module_utils._errors import BadInput

USAGE = (
    "This makes, and then deletes, a few small disks and snapshots in the account that your environment signs in to. "
    "To agree: make test-cloud CLOUD=aws|gcp|azure ZONE=ZONE CONFIRM=yes, and GROUP=RESOURCE_GROUP on Azure."
)
SWEEP = os.environ.get("CONTRACT_SWEEP", "")


@pytest.fixture(scope="module")
def account():
    cloud, zone, group, agreed = (
        os.environ.get(f"CONTRACT_{name}", "") for name in ("CLOUD", "ZONE", "GROUP", "CONFIRM")
    )
    if agreed != "yes" or cloud not in ACCOUNTS or not zone or (cloud == "azure" and not group):
        pytest.exit(USAGE, 2)
    if SWEEP and not re.fullmatch(r"r[0-9a-f]{11}", SWEEP):
        pytest.exit(f"SWEEP is {SWEEP!r}. Give the value of the tag {RUN_TAG} that the run printed.", 2)
    made = ACCOUNTS[cloud](SWEEP or f"r{uuid.uuid4().hex[:11]}", zone, group)
    if SWEEP:
        made.sweep()
        pytest.exit(f"Nothing is left of run {SWEEP}.", 0)
    print(f"\nEverything is tagged {RUN_TAG}={made.run}. If this run is killed, repeat it with SWEEP={made.run}.")
    yield made
    made.sweep()


@pytest.fixture(scope="module")
def disk(account):
    return account.create_disk()


@pytest.fixture(scope="module")
def snapshot(account, disk):
    return take(account, disk, name="Contract: 1/2 é")


def take(account, disk, **options):
    """With a PVC whose annotation fills many of the snapshot's tags."""
    metadata = {"namespace": account.run, "name": "data", "annotations": {"noise": os.urandom(1500).hex()}}
    started, _ = account.clouds.snapshot(SnapshotRequest(disk, claim={"metadata": metadata, "spec": {}}, **options))
    return unwrap(account.clouds.wait([started], "ready")[0])


def eventually(what, probe):
    """A real cloud's lists lag behind its writes."""
    deadline = Deadline(PATIENCE)
    while not (result := probe()):
        deadline.pause(what)
    return result


def test_a_disk_is_read_as_it_was_made(account, disk):
    found = account.clouds.disk(disk.ref)
    assert (found.uid, found.size_gib, found.zones, found.attached) == (
        disk.uid,
        account.size_gib,
        (account.zone,),
        False,
    )


def test_a_list_shows_the_drivers_marks(account, disk):
    assert (marks_of(disk).namespace, marks_of(disk).claim) == (account.run, "data")


def test_a_snapshot_carries_its_whole_record_and_the_users_tags(account, disk, snapshot):
    [read] = account.clouds.find(snapshot.id, disk.ref)
    assert (read.ours, read.state, read.source_uid, read.tags[RUN_TAG]) == (True, "ready", disk.uid, account.run)
    assert (read.record.disk, read.record.omitted) == (replace(disk, origin=""), ())
    assert len(read.record.claim["metadata"]["annotations"]["noise"]) == 3000


def test_a_name_serves_once_in_any_letter_case(account, disk, snapshot):
    eventually("the snapshot to be listed", lambda: unwrap(account.clouds.snapshots_of([disk.ref])[disk.ref]))
    again, created = account.clouds.snapshot(SnapshotRequest(disk, name="contract: 1/2 É"))
    assert (again.id.lower(), created) == (snapshot.id.lower(), False)


def test_a_token_makes_one_disk_like_the_original(account, disk, snapshot):
    request = RestoreRequest(snapshot, "one")
    restored = account.clouds.restore(request)
    assert restored.came_from(snapshot)
    assert (type_of(restored), restored.size_gib, restored.zones) == (type_of(disk), disk.size_gib, disk.zones)
    assert marks_of(restored) == marks_of(disk)
    assert account.clouds.restore(request).uid == restored.uid


def test_a_zone_that_cannot_work_is_refused(account, snapshot):
    with pytest.raises(BadInput, match="zone"):
        account.clouds.restore(RestoreRequest(snapshot, "two", zone="nowhere"))


def test_a_deleted_disk_is_missing_and_its_snapshot_restores_it_and_is_deleted_once(account, disk):
    clouds, doomed = account.clouds, account.create_disk("doomed")
    last = take(account, doomed)
    account.delete_disk(doomed)
    eventually("the disk to go", lambda: clouds.check([doomed.ref, disk.ref])[doomed.ref].status == "missing")
    assert clouds.restore(RestoreRequest(last, "three")).size_gib == doomed.size_gib
    assert clouds.delete(last)
    eventually("the snapshot to go", lambda: not clouds.find(last.id, doomed.ref))
    assert not clouds.delete(last)
