"""What every provider promises: a cloud through its real SDK against its simulator, CSI on the lab."""

import json
import os
import subprocess
import sys
from dataclasses import asdict, replace
from types import SimpleNamespace

import pytest
from cloud_models import misfits
from csi_as_cloud import CsiAsCloud

from ansible_collections.lifeboat.k8s.plugins.module_utils._cloud import errors, patience, record
from ansible_collections.lifeboat.k8s.plugins.module_utils._cloud.aws import provider as aws_provider
from ansible_collections.lifeboat.k8s.plugins.module_utils._cloud.clouds import Clouds, unwrap
from ansible_collections.lifeboat.k8s.plugins.module_utils._cloud.handles import csi_ref, locate, parse_disk
from ansible_collections.lifeboat.k8s.plugins.module_utils._cloud.model import (
    Disk,
    DiskRef,
    RestoreRequest,
    SnapshotRequest,
)
from ansible_collections.lifeboat.k8s.plugins.module_utils._engine.gate import Gate
from ansible_collections.lifeboat.k8s.plugins.module_utils._engine.report import Report
from ansible_collections.lifeboat.k8s.plugins.module_utils._errors import BadInput, LifeboatError, TimedOut
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.errors import Forbidden
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.kinds import PV
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.objects import Ref
from ansible_collections.lifeboat.k8s.plugins.module_utils._procedures.disks.snapshots import (
    Naming,
    Wanted,
    snapshot_step,
)
from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.disks.csi import objects
from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.disks.disks import DiskState
from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.disks.providers import ProviderTraits
from lab import clouds as simulators
from lab import environment

pytestmark = pytest.mark.core(order=15)

NAMES = simulators.NAMES
READS = ("get_disk", "list_disks")


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with simulators.Clouds(tmp_path_factory.mktemp("clouds")) as started, pytest.MonkeyPatch.context() as patch:
        for name, value in started.env.items():
            patch.setenv(name, value)
        patch.setenv("HOME", str(started.folder))
        patch.setattr(patience, "FIRST_PAUSE", 0.01)
        patch.setattr(patience, "LONGEST_PAUSE", 0.05)
        patch.setattr(patience, "LONGEST_RETRY_AFTER", 0.05)
        patch.setattr(aws_provider, "SETTLING_SECONDS", 2)
        yield started


@pytest.fixture(scope="module")
def signed_in(servers):
    return Clouds(timeout=60)


@pytest.fixture
def clouds(cloud, signed_in):
    return cloud.clouds if cloud.name == "csi" else signed_in


@pytest.fixture
def csi(lab, snapshotter, space, monkeypatch):
    monkeypatch.setattr(objects, "ERROR_SECONDS", 1)
    snapshotter.erase()
    with lab.proxy() as proxy:
        yield CsiAsCloud(lab, space, proxy)


@pytest.fixture(params=NAMES)
def cloud(request, servers):
    if request.param == "csi":
        yield request.getfixturevalue("csi")
        return
    servers.reset()
    servers.azure.retry_after = 0
    servers[request.param].rate_limits = False
    yield servers[request.param]
    assert misfits(servers[request.param]) == []


def only(*names):
    return pytest.mark.parametrize("cloud", names, indirect=True)


# The other tests are about what only a cloud has: credentials, zones, disk types and tags.
every_provider = only(*NAMES, "csi")


def ref_of(cloud, disk, form="csi"):
    return csi_ref(cloud.pv(disk)) if cloud.name == "csi" else locate(cloud.pv(disk, form=form))


def request_for(clouds, cloud, disk, **options):
    recorded = cloud.objects(disk) if cloud.name == "csi" else {}
    return SnapshotRequest(clouds.disk(ref_of(cloud, disk)), **recorded, **options)


def take(clouds, cloud, disk, **options):
    snapshot, _ = clouds.snapshot(request_for(clouds, cloud, disk, **options))
    return unwrap(clouds.wait([snapshot], "ready")[0])


def claim_for(pv, name="data", **metadata):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}}
    return {"metadata": {"namespace": "shop", "name": name, **metadata}, "spec": spec}


def noise(length):
    return os.urandom(length // 2).hex()


# Several disks at one instant


def group_of(clouds, cloud, disks, annotation=""):
    wanted = []
    for number, disk in enumerate(disks):
        request = request_for(clouds, cloud, disk)
        if cloud.name != "csi":
            claim = claim_for(None, f"data-{number}", annotations={"noise": annotation and noise(len(annotation))})
            request = replace(request, volume=cloud.pv(disk), claim=claim)
        wanted.append(clouds.prepare(request, []))
    return wanted


@every_provider
def test_a_provider_that_cannot_take_disks_together_says_so_and_takes_none(clouds, cloud):
    wanted = group_of(clouds, cloud, [cloud.create_disk(), cloud.create_disk()])
    with pytest.raises(errors.NotTogether):
        clouds.prepare_group(wanted)
    assert not cloud.snapshots()


@only("aws")
def test_a_group_has_room_for_many_large_records_and_leaves_forty_volumes_out(clouds, cloud):
    disks = [cloud.create_disk(content=str(number), tags={"own": str(number)}) for number in range(12)]
    cloud.create_instance(*disks, *(cloud.create_disk() for _ in range(40)))

    taken = clouds.prepare_group(group_of(clouds, cloud, disks, "x" * 3000))()

    assert len(cloud.snapshots()) == len(taken) == 12
    read = clouds.own_snapshots(taken[0].source)
    assert len({each.record.group for each in read}) == 1
    for each in read:
        content = cloud.snapshot(each.id).content
        assert (each.record.claim_name, each.tags["own"], each.record.omitted) == (f"shop/data-{content}", content, ())


@only("aws")
def test_finishing_a_group_spares_a_copy_of_one_of_its_snapshots(clouds, cloud):
    disks = [cloud.create_disk(), cloud.create_disk()]
    cloud.create_instance(*disks)
    fault = cloud.inject("tag", "error", times=None)
    taken = clouds.prepare_group(group_of(clouds, cloud, disks))()
    assert [each.loose for each in taken] == [True, True]
    copy = cloud.copy_snapshot(taken[0].id, cloud.key)
    fault.end()

    assert [unwrap(each).loose for each in clouds.wait(taken, "ready")] == [False, False]

    assert cloud.snapshot(copy)


# The disk check


@pytest.mark.parametrize("form", simulators.FORMS)
def test_check_tells_present_from_missing_across_pages(clouds, cloud, form):
    disks = [cloud.create_disk() for _ in range(7)]
    refs = [ref_of(cloud, disk, form) for disk in disks]
    cloud.delete_disk(disks[2])
    cloud.page_size = 2
    checks = clouds.check(refs)
    assert [checks[ref].status for ref in refs] == ["present"] * 2 + ["missing"] + ["present"] * 4
    assert checks[refs[6]].disk.ref.id == disks[6].id
    assert sum(request.operation == "get_disk" for request in cloud.requests) == 1


@pytest.mark.parametrize("fault", ["deny", "throttle", "error", "drop"])
@pytest.mark.parametrize("operations", [READS, "get_disk"])
def test_a_failed_look_is_unknown_never_missing(clouds, cloud, fault, operations):
    gone, other = cloud.create_disk(), cloud.create_disk()
    cloud.delete_disk(gone)
    cloud.inject(operations, fault, times=None)
    check = clouds.check([ref_of(cloud, gone), ref_of(cloud, other)])[ref_of(cloud, gone)]
    assert check.status == "unknown"
    assert check.reason.startswith("Cannot ")


@pytest.mark.parametrize("fault", ["throttle", "error", "drop"])
def test_a_passing_fault_between_pages_loses_no_item(clouds, cloud, fault):
    disk = cloud.create_disk()
    made = {cloud.create_snapshot(disk).id.lower() for _ in range(5)}
    cloud.page_size = 2
    cloud.inject("list_snapshots", fault, times=2, match="token")
    [found] = clouds.snapshots_of([ref_of(cloud, disk)]).values()
    assert sorted(snapshot.id.lower() for snapshot in found) == sorted(made)
    assert sum(request.fault == fault for request in cloud.requests) == 2


@every_provider
def test_a_failed_snapshot_list_is_not_an_empty_one(clouds, cloud):
    ref = ref_of(cloud, cloud.create_disk())
    cloud.inject("list_snapshots", "deny", times=None)
    assert isinstance(clouds.snapshots_of([ref])[ref], errors.AccessDenied | Forbidden)
    with pytest.raises((errors.AccessDenied, Forbidden)):
        clouds.check_access([ref])


def test_wrong_credentials_name_the_cause_and_no_secret(cloud, monkeypatch):
    ref = ref_of(cloud, cloud.create_disk())
    Clouds().check_access([ref])
    for name, value in cloud.wrong_env.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(errors.AccessDenied, match=f"Check the {cloud.name} option") as refusal:
        Clouds().check_access([ref])
    assert "wrong-" not in str(refusal.value)
    assert Clouds().check([ref])[ref].status == "unknown"


def test_a_missing_sdk_is_named_with_its_remedy(cloud, monkeypatch):
    module = {"aws": "boto3", "gcp": "google.cloud", "azure": "azure.mgmt.compute"}[cloud.name]
    ref = ref_of(cloud, cloud.create_disk())
    monkeypatch.setitem(sys.modules, module, None)
    check = Clouds().check([ref])[ref]
    assert check.status == "unknown"
    assert "-m pip install" in check.reason


@only("gcp")
def test_the_key_file_that_awx_injects_signs_in(cloud, monkeypatch):
    monkeypatch.delenv("GCP_ACCESS_TOKEN")
    for name, value in cloud.service_account_env.items():
        monkeypatch.setenv(name, value)
    ref = ref_of(cloud, cloud.create_disk())
    assert Clouds().check([ref])[ref].status == "present"
    reason = Clouds(gcp={"service_account_contents": '{"private_key": "hunter2'}).check([ref])[ref].reason
    assert "not a service account's JSON key" in reason
    assert "hunter2" not in reason


@only("aws")
def test_hidden_volumes_are_present(clouds, cloud):
    ref = ref_of(cloud, cloud.create_disk(hidden=True))
    assert clouds.check([ref])[ref].status == "present"


@only("aws")
def test_more_volumes_than_one_filter_takes(clouds, cloud):
    refs = [ref_of(cloud, cloud.create_disk()) for _ in range(205)]
    assert {check.status for check in clouds.check(refs).values()} == {"present"}
    assert len(cloud.requests) == 2


@only("aws")
def test_a_region_that_nothing_confirms_gives_unknown(clouds, cloud):
    elsewhere = DiskRef("aws", cloud.create_disk(zone="eu-west-1a").id)
    check = clouds.check([elsewhere])[elsewhere]
    assert check.status == "unknown"
    assert "Nothing confirms that region" in check.reason
    gone = cloud.create_disk()
    cloud.create_snapshot(gone)
    cloud.delete_disk(gone)
    assert clouds.check([DiskRef("aws", gone.id)])[DiskRef("aws", gone.id)].status == "missing"


@only("aws")
def test_credentials_of_another_account_give_unknown(clouds, cloud):
    ref = DiskRef("aws", "vol-0123456789abcdef0", region=cloud.region)
    theirs, ours = replace(ref, account="999999999999"), replace(ref, account=cloud.account)
    assert "belongs in 999999999999" in clouds.check([theirs])[theirs].reason
    assert clouds.check([theirs])[theirs].status == "unknown"
    assert clouds.check([ours])[ours].status == "missing"


@only("aws", "gcp")
def test_an_account_with_none_of_the_clusters_disks_is_doubted(clouds, cloud):
    disks = [cloud.create_disk() for _ in range(3)]
    first, second, alive = (ref_of(cloud, disk, "in-tree") for disk in disks)
    cloud.delete_disk(disks[0])
    cloud.delete_disk(disks[1])
    assert clouds.check([first], lambda: [second])[first].status == "unknown"
    assert clouds.check([first], lambda: [second, alive])[first].status == "missing"


@only("gcp")
def test_unspecified_wrong_and_unreachable_zones(clouds, cloud):
    disk = cloud.create_disk("data", zone=cloud.zones[1])
    unspecified = parse_disk("projects/UNSPECIFIED/zones/UNSPECIFIED/disks/data")
    assert clouds.disk(unspecified).ref.id == disk.id
    wrong_zone = replace(ref_of(cloud, disk), zone=cloud.zones[0])
    assert clouds.check([wrong_zone])[wrong_zone].status == "unknown"
    cloud.create_disk("data", zone=cloud.zones[2])
    assert "Its zone is not stated" in clouds.check([unspecified])[unspecified].reason
    cloud.unreachable = {f"zones/{cloud.zones[0]}"}
    hidden = replace(unspecified, name="other")
    assert "currently unavailable" in clouds.check([hidden])[hidden].reason
    no_project = replace(wrong_zone, account="no-such-project")
    assert clouds.check([no_project])[no_project].status == "unknown"


@only("azure")
def test_a_deleted_group_is_missing_but_a_foreign_subscription_is_unknown(clouds, cloud):
    ref = ref_of(cloud, cloud.create_disk())
    no_group, foreign = replace(ref, group="gone"), replace(ref, account="00000000-0000-0000-0000-000000000000")
    checks = clouds.check([no_group, replace(no_group, name="other"), foreign])
    assert [check.status for check in checks.values()] == ["missing", "missing", "unknown"]


# Snapshots


@every_provider
def test_one_name_serves_a_set_of_disks_once(clouds, cloud):
    disks = [cloud.create_disk(content=f"content {n}") for n in range(4)]
    for name, new in (("Before Upgrade: 1/2 é", True), (" before  upgrade: 1/2 É", False)):
        results = clouds.each(clouds.snapshot, [request_for(clouds, cloud, disk, name=name) for disk in disks])
        assert [created for _, created in results] == [new] * 4
    clouds.wait([snapshot for snapshot, _ in results], "ready")
    assert sorted(snapshot.content for snapshot in cloud.snapshots()) == [disk.content for disk in disks]
    found = clouds.find("BEFORE UPGRADE: 1/2 é", ref_of(cloud, disks[0]))
    assert [snapshot.name for snapshot in found] == ["Before Upgrade: 1/2 é"] * 4


@every_provider
def test_only_a_recent_snapshot_of_ours_is_reused(clouds, cloud):
    disk = cloud.create_disk()
    cloud.create_snapshot(disk)
    first = take(clouds, cloud, disk)
    assert first.ours
    assert take(clouds, cloud, disk).id == first.id
    cloud.age_snapshot(first.id, 16 * 60)
    second = take(clouds, cloud, disk)
    assert len({first.id, second.id, take(clouds, cloud, disk, max_age_seconds=0).id}) == 3


@every_provider
def test_a_token_ignores_other_recent_snapshots(clouds, cloud):
    disk = cloud.create_disk(content="old")
    take(clouds, cloud, disk, name="move")
    cloud.write(disk, "new")
    fresh = take(clouds, cloud, disk, name="move", token="a")
    assert cloud.snapshot(fresh.id).content == "new"
    assert take(clouds, cloud, disk, name="move", token="a").id == fresh.id


@only("gcp", "azure")
def test_a_snapshot_of_an_earlier_disk_with_the_same_name_is_not_reused(clouds, cloud):
    old = cloud.create_disk("data", content="old")
    take(clouds, cloud, old, name="nightly")
    cloud.delete_disk(old)
    snapshot = take(clouds, cloud, cloud.create_disk("data", content="new"), name="nightly")
    assert cloud.snapshot(snapshot.id).content == "new"


@pytest.mark.parametrize("fault", ["drop", "throttle", "error"])
@every_provider
def test_faults_on_writes_make_no_duplicate(clouds, cloud, fault):
    disk = cloud.create_disk(content="precious")
    for operation in ("create_snapshot", "create_disk", "delete_snapshot", "get_operation"):
        cloud.inject(operation, fault)
    snapshot = take(clouds, cloud, disk)
    assert len(cloud.snapshots()) == 1
    restored = clouds.restore(RestoreRequest(snapshot, "t"))
    assert (len(cloud.disks()), cloud.disk(restored.ref.id).content) == (2, "precious")
    assert clouds.delete(snapshot)
    assert sum(request.fault == fault for request in cloud.writes) == 3


@every_provider
def test_a_failed_snapshot_is_reported_and_the_next_try_works(clouds, cloud):
    disk = cloud.create_disk()
    cloud.inject("create_snapshot", "fail")
    with pytest.raises(errors.CloudError, match=disk.id.rpartition("/")[2]):
        take(clouds, cloud, disk, name="again")
    cloud.clear_faults()
    again = take(clouds, cloud, disk, name="again")
    assert cloud.snapshot(again.id).state == "completed"


def test_a_quota_error_names_its_disk_and_spares_the_others(clouds, cloud):
    disks = [cloud.create_disk() for _ in range(3)]
    name = disks[1].id.rpartition("/")[2]
    cloud.inject("create_snapshot", "quota", times=None, match=name)
    results = clouds.each(lambda disk: take(clouds, cloud, disk), disks)
    assert [isinstance(result, errors.QuotaExceeded) for result in results] == [False, True, False]
    assert name in str(results[1])


@only("aws")
def test_the_ebs_rate_for_one_volume_is_waited_out(clouds, cloud):
    cloud.rate_limits = True
    disk = cloud.create_disk()
    first = take(clouds, cloud, disk, token="a")
    cloud.age_snapshot(first.id, -3600)  # keeps the limit in force however slow this machine is
    cloud.after_write.append(lambda _: cloud.age_snapshot(first.id, 7200))
    assert take(clouds, cloud, disk, token="b").id != first.id
    assert (len(cloud.writes), len(cloud.snapshots())) == (3, 2)


@only("gcp")
def test_googles_hourly_rate_is_a_quota_error(clouds, cloud):
    cloud.rate_limits = True
    disk = cloud.create_disk()
    for token in "abcdef":
        take(clouds, cloud, disk, token=token)
    with pytest.raises(errors.QuotaExceeded, match="RESOURCE_OPERATION_RATE_EXCEEDED"):
        take(clouds, cloud, disk, token="g")


def test_the_mid_job_step_takes_one_fresh_snapshot_and_waits(clouds, cloud):
    disk = cloud.create_disk()
    recent = take(clouds, cloud, disk)
    state = DiskState(Ref(PV, "", "pv"), "present", ref_of(cloud, disk), clouds.disk(ref_of(cloud, disk)))
    disks = SimpleNamespace(clouds=clouds, cluster="uid", traits=lambda _: ProviderTraits())
    context = SimpleNamespace(progress=None, gate=Gate(client=None, rules=None), report=Report())
    first, resumed = Wanted((), state), Wanted((), state)
    outcomes = [snapshot_step(disks, item, Naming(token="t"), "ready").apply(context) for item in (first, resumed)]
    assert [outcome.changed for outcome in outcomes] == [True, False]
    assert (first.snapshot.state, first.snapshot.id) == ("ready", resumed.snapshot.id)
    assert first.snapshot.id != recent.id


@every_provider
def test_content_is_fixed_long_before_the_upload_ends(clouds, cloud):
    disk = cloud.create_disk(content="before")
    cloud.hold()
    started, _ = clouds.snapshot(request_for(clouds, cloud, disk))
    [captured] = clouds.wait([started], "captured")
    cloud.write(disk, "after")
    shown = []
    [late] = clouds.wait([captured], "ready", timeout=0.2, progress=shown.append)
    assert isinstance(late, TimedOut)
    assert shown[0].startswith("Waiting for 1 of 1 snapshots")
    with pytest.raises(TimedOut):
        clouds.restore(RestoreRequest(captured, "t"), timeout=0.1)
    assert len(cloud.disks()) == 1
    cloud.release()
    assert cloud.disk(clouds.restore(RestoreRequest(captured, "t")).ref.id).content == "before"


@every_provider
def test_only_our_own_snapshots_are_deleted(clouds, cloud):
    disk = cloud.create_disk()
    foreign, ours = cloud.create_snapshot(disk, "theirs"), take(clouds, cloud, disk)
    [by_id], [by_name] = clouds.find(foreign.id), clouds.find("theirs", ref_of(cloud, disk))
    assert by_id == by_name
    with pytest.raises(errors.CloudError, match="not made by lifeboat"):
        clouds.delete(by_id)
    assert [clouds.delete(ours), clouds.delete(ours)] == [True, False]
    assert [snapshot.id for snapshot in cloud.snapshots()] == [foreign.id]
    assert clouds.find(ours.id) == []


# Restores


def test_a_restore_keeps_the_settings_when_disk_and_cluster_are_gone(clouds, cloud):
    options = {"type": cloud.fast_type, "iops": 4000, "throughput": 200, "key": cloud.key, "tags": {"team": "shop"}}
    disk = cloud.create_disk(content="rows", size_gib=100, zone=cloud.zones[1], **options)
    pv = cloud.pv(disk, "pv-1", "in-tree")
    take(clouds, cloud, disk, volume=pv, claim=claim_for(pv, labels={"app": "db"}), cluster="uid-1")
    cloud.delete_disk(disk)

    later = Clouds()
    [snapshot] = later.find_for_claim("shop", "data")
    restored = later.restore(RestoreRequest(snapshot, "t"))
    copy = cloud.disk(restored.ref.id)
    for fact in ("content", "size_gib", "zones", "type", "iops", "throughput", "key", "ready"):
        assert getattr(copy, fact) == getattr(disk, fact), fact
    assert copy.tags["team"] == "shop"
    assert restored.came_from(snapshot)
    assert Disk.from_dict(json.loads(json.dumps(asdict(restored)))) == restored
    volume, claim = record.manifests(snapshot.record, restored)
    assert cloud.locate(volume) == copy.id
    assert (claim["metadata"]["labels"], claim["spec"]["volumeName"]) == ({"app": "db"}, "pv-1")
    assert snapshot.record.cluster == "uid-1"


TYPES = {
    "aws": ["gp2", "io2", "st1"],
    "gcp": ["pd-standard", "pd-ssd", "pd-extreme", "hyperdisk-throughput", "hyperdisk-extreme"],
    "azure": ["Standard_LRS", "Premium_LRS", "UltraSSD_LRS"],
}


def test_figures_that_a_type_only_reports_are_not_sent_back(clouds, cloud):
    def round_trip(kind):
        disk = cloud.create_disk(type=kind, size_gib=2048, **({"iops": 3000} if kind == "io2" else {}))
        copy = cloud.disk(clouds.restore(RestoreRequest(take(clouds, cloud, disk), "t")).ref.id)
        return (copy.type, copy.iops, copy.throughput) == (disk.type, disk.iops, disk.throughput)

    assert clouds.each(round_trip, TYPES[cloud.name]) == [True] * len(TYPES[cloud.name])


@pytest.mark.parametrize(("size", "whole"), [(3000, True), (200_000, False)])
def test_a_large_record_stays_within_the_tag_limits(clouds, cloud, size, whole):
    disk = cloud.create_disk()
    pv = cloud.pv(disk)
    annotations = {"small": "kept", "large": noise(size)}
    stored = take(clouds, cloud, disk, volume=pv, claim=claim_for(pv, annotations=annotations)).record
    assert stored.claim["metadata"]["annotations"] == (annotations if whole else {"small": "kept"})
    assert stored.omitted == (() if whole else ("claim annotation large",))


@every_provider
def test_a_token_makes_one_disk(clouds, cloud):
    request = RestoreRequest(take(clouds, cloud, cloud.create_disk(content="rows")), "t")
    assert clouds.find_restored(request) is None
    disk = clouds.restore(request)
    assert clouds.restore(request).ref == clouds.find_restored(request).ref == disk.ref
    assert (disk.came_from(request.snapshot), cloud.disk(disk.ref.id).content) == (True, "rows")
    assert clouds.restore(replace(request, token="u")).ref != disk.ref
    assert len(cloud.disks()) == 3


def test_a_token_makes_one_disk_in_each_zone(clouds, cloud):
    snapshot = take(clouds, cloud, cloud.create_disk(content="rows"))
    request = RestoreRequest(snapshot, "t", zone=cloud.zones[2])
    assert clouds.find_restored(request) is None
    moved = clouds.restore(request)
    assert cloud.disk(moved.ref.id).zones == moved.zones == (cloud.zones[2],)
    assert Clouds().restore(request) == clouds.find_restored(request) == moved
    others = [clouds.restore(replace(request, token="u")), clouds.restore(replace(request, zone=""))]
    assert len({disk.ref.id for disk in (moved, *others)}) == 3


def test_a_zone_that_cannot_work_is_refused_before_any_write(clouds, cloud):
    snapshot = take(clouds, cloud, cloud.create_disk())
    writes = len(cloud.writes)
    with pytest.raises(BadInput, match="zone"):
        clouds.restore(RestoreRequest(snapshot, "t", zone=cloud.region))
    assert len(cloud.writes) == writes


def test_a_failed_or_deleted_restore_does_not_block_its_token(clouds, cloud):
    request = RestoreRequest(take(clouds, cloud, cloud.create_disk(content="rows")), "t")
    cloud.inject("create_disk", "fail")
    with pytest.raises(errors.CloudError):
        clouds.restore(request)
    cloud.delete_disk(clouds.restore(request).ref.id)
    again = cloud.disk(clouds.restore(request).ref.id)
    assert (again.ready, again.content) == (True, "rows")


def test_a_foreign_snapshot_takes_its_place_and_size_from_the_volume(clouds, cloud):
    disk = cloud.create_disk(content="rows", zone=cloud.zones[1], key=cloud.key)
    pv = cloud.pv(disk)
    pv["spec"]["capacity"]["storage"] = "20Gi"
    cloud.create_snapshot(disk)
    cloud.delete_disk(disk)
    [[snapshot]] = clouds.snapshots_of([locate(pv)]).values()
    copy = cloud.disk(clouds.restore(RestoreRequest(snapshot, "t", volume=pv)).ref.id)
    assert (copy.content, copy.zones, copy.size_gib, copy.key) == ("rows", disk.zones, 20, cloud.key)
    assert ("ebs.csi.aws.com/cluster" in copy.tags) == (cloud.name == "aws")


@only("gcp", "azure")
def test_regional_and_zone_redundant_disks(clouds, cloud):
    disk = cloud.create_disk(content="rows", regional=True, size_gib=200)
    assert clouds.disk(ref_of(cloud, disk, "in-tree")).ref.id == disk.id
    copy = cloud.disk(clouds.restore(RestoreRequest(take(clouds, cloud, disk), "t")).ref.id)
    assert (copy.regional, copy.zones, copy.type, copy.content) == (True, disk.zones, disk.type, "rows")


@only("aws", "gcp")
def test_tags_that_would_mislead_the_driver_are_dropped(clouds, cloud):
    dropped = {
        "aws": {"CSIVolumeName": "pvc-1", "aws:cloudformation:stack-name": "s"},
        "gcp": {"cluster-id-gke-io": "c", "volume-publish-status-gke-io": "provisioning"},
    }[cloud.name]
    kept = {"aws": {"ebs.csi.aws.com/cluster": "true", "eks:eks-cluster-name": "c"}, "gcp": {"team": "a"}}[cloud.name]
    snapshot = take(clouds, cloud, cloud.create_disk(tags=dropped | kept))
    tags = cloud.disk(clouds.restore(RestoreRequest(snapshot, "t")).ref.id).tags
    assert tags == kept | {"lifeboat-key": tags["lifeboat-key"]}


@only("azure")
def test_any_letter_case_and_another_group(cloud):
    cloud.add_group("vault")
    disk = cloud.create_disk(content="rows")
    elsewhere = Clouds(azure={"resource_group": "vault"})
    snapshot, _ = elsewhere.snapshot(SnapshotRequest(elsewhere.disk(parse_disk(disk.id.upper()))))
    assert not elsewhere.snapshot(SnapshotRequest(elsewhere.disk(parse_disk(disk.id.lower()))))[1]
    restored = elsewhere.restore(RestoreRequest(snapshot, "t"))
    assert "/resourcegroups/vault/" in snapshot.id.lower()
    assert "/resourceGroups/vault/providers/Microsoft.Compute/disks/" in restored.ref.id
    assert cloud.disk(restored.ref.id).content == "rows"
    with pytest.raises(LifeboatError, match="ResourceGroupNotFound"):
        elsewhere.restore(RestoreRequest(snapshot, "t", group="typo"))


@only("aws")
def test_an_archived_snapshot_is_refused_with_its_remedy(clouds, cloud):
    foreign = cloud.create_snapshot(cloud.create_disk())
    cloud.archive(foreign)
    with pytest.raises(errors.CloudError, match="restore-snapshot-tier"):
        clouds.restore(RestoreRequest(clouds.find(foreign.id)[0], "t", zone=cloud.zones[0]))


@only("aws")
def test_the_recycle_bin_gives_the_same_disk_back(clouds, cloud):
    binned, lost = cloud.create_disk(content="rows"), cloud.create_disk()
    cloud.delete_disk(binned, recycle=True)
    cloud.delete_disk(lost)
    ref = ref_of(cloud, binned)
    assert [clouds.in_recycle_bin(ref), clouds.in_recycle_bin(ref_of(cloud, lost))] == [True, False]
    assert clouds.check([ref])[ref].status == "missing"
    assert clouds.undelete(ref) == clouds.undelete(ref)
    assert cloud.disk(binned).content == "rows"
    with pytest.raises(errors.NotFound):
        clouds.undelete(ref_of(cloud, lost))


@pytest.mark.full
def test_the_contract_holds_on_the_azure_sdk_that_azcollection_pins():
    # Installed beforehand, since tests reach loopback only.
    folder = environment.ROOT / "build" / "azure-33"
    assert folder.is_dir(), f"Run: pip install --no-deps --target {folder} azure-mgmt-compute==33.0.0 azure-common"
    env = environment.guarded()
    env["PYTHONPATH"] = os.pathsep.join([env["PYTHONPATH"], str(folder)])
    version = [sys.executable, "-c", "import azure.mgmt.compute as sdk; print(sdk.__version__)"]
    assert subprocess.run(version, env=env, capture_output=True, text=True, check=True).stdout.strip() == "33.0.0"
    subprocess.run([sys.executable, "-m", "pytest", "-q", __file__, "-k", "azure"], env=env, check=True)


def test_the_check_against_the_sdks_models_sees_a_wrong_field_and_a_wrong_value(clouds, cloud):
    disk = cloud.create_disk()
    clouds.disk(ref_of(cloud, disk))
    request = cloud.requests[-1]
    true_reply = request.reply
    wrong = {
        "aws": [(b"size>", b"sise>"), (b">available<", b">free<")],
        "gcp": [(b'"sizeGb"', b'"size"'), (b'"READY"', b'"FREE"')],
        "azure": [(b'"diskSizeGB"', b'"size"'), (b'"Unattached"', b'"Free"'), (b'GB": 10', b'GB": "10"')],
    }
    for right, mistake in (
        wrong[cloud.name] if "33.0.0" not in getattr(sys.modules.get("azure.mgmt.compute"), "__version__", "") else ()
    ):
        request.reply = true_reply.replace(right, mistake)
        assert len(misfits(cloud)) == 1
    request.reply = true_reply
