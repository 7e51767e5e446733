"""The Compute Engine simulator's own rules, and its replies against the protobuf descriptors of `compute_v1`."""

import uuid

import pytest
import requests
from google.auth.exceptions import RefreshError
from google.auth.transport.requests import AuthorizedSession
from google.cloud import compute_v1

from lab.clouds import Clouds, sdk
from lab.clouds.gcp import rules

ZONE, REGION = "zones/us-central1-a", "regions/us-central1"
TWO_ZONES = ["zones/us-central1-a", "zones/us-central1-b"]
MESSAGES = {
    "compute#disk": compute_v1.Disk,
    "compute#diskList": compute_v1.DiskList,
    "compute#diskAggregatedList": compute_v1.DiskAggregatedList,
    "compute#snapshot": compute_v1.Snapshot,
    "compute#snapshotList": compute_v1.SnapshotList,
    "compute#operation": compute_v1.Operation,
    "compute#region": compute_v1.Region,
}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Clouds(tmp_path_factory.mktemp("clouds")) as clouds:
        yield clouds.gcp


@pytest.fixture
def gcp(running):
    running.reset()
    running.delay = 0
    return running


@pytest.fixture
def call(gcp):
    """Sends a request below the project. Every reply must parse as its message, with no unknown field."""

    def send(method, path, body=None, **params):
        reply = session.request(method, f"{gcp.url}/compute/v1/projects/{gcp.project}/{path}", json=body, params=params)
        if not reply.ok:
            return reply.status_code, reply.json()["error"]["errors"][0]["reason"]
        MESSAGES[reply.json()["kind"]].from_json(reply.text, ignore_unknown_fields=False)
        return reply.json()

    with AuthorizedSession(sdk.google_credentials(gcp.env)) as session:
        yield send


def outcome(call, operation):
    done = call("POST", operation["selfLink"].split("/", 7)[7] + "/wait")
    assert done["status"] == "DONE"
    return done.get("error", {"errors": [{"code": "ok"}]})["errors"][0]["code"]


def snapshot_of(call, disk, name, **params):
    return call("POST", "global/snapshots", {"name": name, "sourceDisk": disk.id}, **params)


@pytest.mark.parametrize(("schema", "message"), [(rules.DISK, compute_v1.Disk), (rules.SNAPSHOT, compute_v1.Snapshot)])
def test_every_accepted_field_is_published(schema, message):
    published = message.pb().DESCRIPTOR.fields_by_camelcase_name
    assert set(schema) <= set(published)
    for name, nested in schema.items():
        if isinstance(nested, dict):
            assert set(nested) <= set(published[name].message_type.fields_by_camelcase_name)


@pytest.mark.parametrize(
    ("scope", "body"),
    [
        (ZONE, {"name": "Data"}),
        (ZONE, {"name": "d" * 64}),
        (ZONE, {"size_gb": "10"}),
        (ZONE, {"sizeGb": "ten"}),
        (ZONE, {"labels": {"kubernetes.io/name": "db"}}),
        (ZONE, {"labels": {"name": "Db"}}),
        (ZONE, {"labels": {f"k{number}": "" for number in range(65)}}),
        (ZONE, {"type": "pd-ssd"}),
        (ZONE, {"type": "zones/us-central1-b/diskTypes/pd-ssd"}),
        (ZONE, {"provisionedIops": "3000"}),
        (ZONE, {"accessMode": "READ_WRITE_SINGLE"}),
        (ZONE, {"replicaZones": TWO_ZONES}),
        (REGION, {}),
        (REGION, {"replicaZones": ["zones/us-central1-a", "zones/us-east1-b"]}),
        ("zones/nowhere-a", {}),
    ],
)
def test_a_bad_disk_is_refused(gcp, call, scope, body):
    assert call("POST", f"{scope}/disks", {"name": "data"} | body) == (400, "invalid")
    assert gcp.disks() == []


def test_a_regional_disk_is_restored_with_its_key_only_when_asked_without_a_version(gcp, call):
    disk = gcp.create_disk("old", content="rows", regional=True, key=gcp.key)
    reported = call("GET", f"{REGION}/disks/old")["diskEncryptionKey"]
    assert outcome(call, snapshot_of(call, disk, "copy")) == "ok"
    body = {"name": "new", "sourceSnapshot": "global/snapshots/copy", "replicaZones": TWO_ZONES}

    assert call("POST", f"{REGION}/disks", body | {"diskEncryptionKey": reported})[0] == 400
    assert call("POST", f"{REGION}/disks", body | {"sizeGb": "9"}) == (400, "invalid")
    assert outcome(call, call("POST", f"{REGION}/disks", body | {"diskEncryptionKey": {"kmsKeyName": gcp.key}})) == "ok"
    restored = gcp.disks()[1]
    assert (restored.content, restored.zones, restored.key, restored.type) == (
        "rows",
        disk.zones,
        gcp.key,
        "pd-standard",
    )
    assert call("GET", f"{ZONE}/disks/new") == (404, "notFound")
    assert len(call("GET", REGION)["zones"]) == 4


def test_a_request_id_replays_the_operation_even_a_failed_one(gcp, call):
    disk, request_id = gcp.create_disk(), str(uuid.uuid4())
    gcp.inject("create_snapshot", "quota")

    first, again = (snapshot_of(call, disk, "copy", requestId=request_id) for _ in range(2))

    assert (again["name"], outcome(call, again)) == (first["name"], "QUOTA_EXCEEDED")
    assert outcome(call, snapshot_of(call, disk, "copy", requestId=str(uuid.uuid4()))) == "ok"
    assert snapshot_of(call, disk, "copy") == (409, "alreadyExists")
    assert snapshot_of(call, disk, "other", requestId=str(uuid.UUID(int=0))) == (400, "invalid")


def test_the_seventh_snapshot_or_restore_in_an_hour_fails_inside_its_operation(gcp, call):
    disk, expected = gcp.create_disk(), ["ok"] * 6 + ["RESOURCE_OPERATION_RATE_EXCEEDED"]
    restores = [{"name": f"d{number}", "sourceSnapshot": "global/snapshots/s0"} for number in range(7)]

    assert [outcome(call, snapshot_of(call, disk, f"s{number}")) for number in range(7)] == expected
    assert [outcome(call, call("POST", f"{ZONE}/disks", body)) for body in restores] == expected
    gcp.age_snapshot(gcp.snapshots()[0], 3600)
    assert outcome(call, snapshot_of(call, disk, "later")) == "ok"


def test_an_uploading_snapshot_has_no_size_and_a_reused_disk_name_has_a_new_id(gcp, call):
    gcp.hold()
    snapshot_of(call, gcp.create_disk("data"), "copy")
    gcp.delete_disk(gcp.disks()[0])
    shown = call("GET", "global/snapshots/copy")

    assert (shown["status"], shown["diskSizeGb"]) == ("UPLOADING", "0")
    assert shown["sourceDiskId"] != gcp.create_disk("data").raw["id"]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("labels.app=db", "ab"),
        ('(labels.app = "db") (name != a)', "b"),
        ("labels.app=db AND name=a OR name=c", "a"),
        ("(name = a) OR (name = c)", "ac"),
        ("labels.app:*", "ab"),
        ("name eq '(a|c)'", "ac"),
        ("(name ne a)(sourceDisk eq .*/disks/data)", "bc"),
        ("name=z", ""),
        ("(name eq a) (labels.app=db)", None),
        ("(name=a", None),
        ("source_disk=x", None),
        ("name", None),
    ],
)
def test_filters(gcp, call, text, found):
    disk = gcp.create_disk("data")
    for name in "abc":
        gcp.create_snapshot(disk, name, {} if name == "c" else {"app": "db"})

    reply = call("GET", "global/snapshots", filter=text)

    if found is None:
        assert reply == (400, "invalid")
    else:
        assert "".join(item["name"] for item in reply.get("items", ())) == found


def test_an_unreachable_zone_fails_the_projects_list_unless_partial_results_are_asked_for(gcp, call):
    gcp.create_disk("hidden")
    gcp.create_disk("seen", zone=gcp.zones[1], type=gcp.fast_type)
    gcp.unreachable = {ZONE}

    reply = call("GET", "aggregated/disks", returnPartialSuccess="true")

    assert call("GET", "aggregated/disks") == (503, "backendError")
    assert [disk["name"] for scope in reply["items"].values() for disk in scope.get("disks", ())] == ["seen"]
    assert reply["unreachables"] == [ZONE]
    assert call("GET", f"{ZONE}/disks/hidden") == (503, "backendError")


def test_deleting_between_pages_skips_nothing(gcp, call):
    for name in "abcd":
        gcp.create_disk(name)
    first = call("GET", f"{ZONE}/disks", maxResults=2)
    assert outcome(call, call("DELETE", f"{ZONE}/disks/a")) == "ok"

    second = call("GET", f"{ZONE}/disks", maxResults=2, pageToken=first["nextPageToken"])

    assert ([disk["name"] for disk in second["items"]], "nextPageToken" in second) == (["c", "d"], False)
    assert call("GET", f"{ZONE}/disks", pageToken="junk") == (400, "invalid")


def test_labels_change_only_with_the_current_fingerprint(gcp, call):
    disk = gcp.create_disk("data")
    body = {"labels": {"app": "db"}, "labelFingerprint": disk.raw["labelFingerprint"]}

    assert outcome(call, call("POST", f"{ZONE}/disks/data/setLabels", body)) == "ok"
    assert gcp.disk(disk).tags == {"app": "db"}
    assert call("POST", f"{ZONE}/disks/data/setLabels", body) == (412, "conditionNotMet")


def test_a_service_account_key_works_exchanged_or_self_signed(gcp):
    url = f"{gcp.url}/compute/v1/projects/{gcp.project}/{ZONE}/disks"
    gcp.create_disk("data")

    assert AuthorizedSession(sdk.google_credentials(gcp.service_account_env)).get(url).ok
    assert [request.operation for request in gcp.requests] == ["token", "list_disks"]
    disks = sdk.compute_client(gcp.service_account_env, "Disks").list(project=gcp.project, zone=gcp.zones[0])
    assert [disk.name for disk in disks] == ["data"]
    with pytest.raises(RefreshError, match="invalid_grant"):
        AuthorizedSession(sdk.google_credentials(gcp.wrong_service_account_env)).get(url)
    assert requests.get(url, timeout=30).status_code == 401


@pytest.mark.parametrize(
    ("handle", "content"),
    [
        ("projects/UNSPECIFIED/zones/us-central1-b/disks/twin", "b"),
        ("projects/UNSPECIFIED/zones/UNSPECIFIED/disks/single", "only"),
        ("projects/UNSPECIFIED/zones/UNSPECIFIED/disks/twin", None),
        ("projects/elsewhere/zones/us-central1-b/disks/twin", None),
        ("twin", None),
    ],
)
def test_handles_are_resolved_as_the_driver_does(gcp, handle, content):
    gcp.create_disk("twin", content="a")
    gcp.create_disk("twin", content="b", zone=gcp.zones[1])
    gcp.create_disk("single", content="only", zone=gcp.zones[2])

    found = gcp.disk(gcp.locate({"metadata": {}, "spec": {"csi": {"volumeHandle": handle}}}) or "")

    assert (found and found.content) == content
