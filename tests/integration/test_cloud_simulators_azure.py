"""The Azure simulator's own rules, and its replies against the SDK's models. Runs on azure-mgmt-compute 33 too."""

import json

import pytest
import requests
from azure.core.exceptions import HttpResponseError
from azure.mgmt.compute import models
from cloud_models import azure_misfits

from lab.clouds import Clouds, sdk
from lab.clouds.azure import auth, rules
from lab.clouds.schema import merged

EMPTY = {"location": "eastus", "properties": {"creationData": {"createOption": "Empty"}, "diskSizeGB": 10}}


@pytest.fixture(scope="module")
def connected(tmp_path_factory):
    with Clouds(tmp_path_factory.mktemp("clouds")) as clouds:
        yield clouds.azure, sdk.azure_client(clouds.env)


@pytest.fixture
def azure(connected):
    connected[0].reset()
    connected[0].delay = 0
    return connected[0]


@pytest.fixture
def client(connected, azure):
    return connected[1]


@pytest.fixture
def put(azure, client):
    """Sends a body as it is, past the SDK's conversion, and returns the result or the error's code."""

    def send(kind, name, body, group=azure.group):
        try:
            return getattr(client, kind).begin_create_or_update(group, name, json.dumps(body).encode()).result()
        except HttpResponseError as error:
            return error.error.code

    return send


def copy_of(source, **properties):
    creation = {"createOption": "Copy", "sourceResourceId": source.id}
    return {"location": "eastus", "properties": {"creationData": creation, **properties}}


@pytest.mark.parametrize(
    ("extra", "code"),
    [
        ({"creation_data": {"create_option": "Empty"}}, "InvalidRequestContent"),
        ({"properties": {"disk_size_gb": 10}}, "InvalidRequestContent"),
        ({"sku": {"name": "Premium"}}, "InvalidRequestContent"),
        ({"zones": ["eastus-1"]}, "InvalidRequestContent"),
        ({"location": None}, "LocationRequired"),
        ({"sku": {"name": "Premium_ZRS"}, "zones": ["1"]}, "InvalidParameter"),
        ({"sku": {"name": "Premium_LRS"}, "properties": {"diskIOPSReadWrite": 120}}, "InvalidParameter"),
        ({"properties": {"creationData": {"logicalSectorSize": 512}}}, "InvalidParameter"),
        ({"properties": {"tier": "P30"}}, "InvalidParameter"),
        ({"properties": {"burstingEnabled": True}}, "InvalidParameter"),
        ({"properties": {"networkAccessPolicy": "AllowPrivate"}}, "InvalidParameter"),
        ({"properties": {"encryption": {"diskEncryptionSetId": "/gone"}}}, "NotFound"),
        ({"tags": {"kubernetes.io/name": "db"}}, "InvalidTagNameCharacters"),
        ({"tags": {"app": "a", "App": "b"}}, "DuplicateTagName"),
        ({"tags": {"app": "v" * 257}}, "InvalidTagValueLength"),
        ({"tags": {str(number): "" for number in range(51)}}, "InvalidTagCount"),
    ],
)
def test_a_bad_disk_is_refused(azure, put, extra, code):
    assert put("disks", "data", merged(EMPTY, extra)) == code
    assert azure.disks() == []


def test_names_and_groups_are_checked(azure, client, put):
    assert {put("disks", name, EMPTY) for name in ("-data", "data.", "d" * 81)} == {"InvalidParameter"}
    assert put("disks", "data", EMPTY, "absent") == "ResourceGroupNotFound"
    with pytest.raises(HttpResponseError, match=r"\(ResourceNotFound\)"):
        client.disks.get(azure.group, "data")
    assert client.snapshots.begin_delete(azure.group, "absent").result() is None


def test_ids_ignore_case_and_replies_shout_the_group(azure, client, put):
    disk = azure.create_disk("Data")
    azure.add_group("backups")

    shown = client.disks.get(azure.group.lower(), "DATA")
    snapshot = put("snapshots", "copy", copy_of(shown), "Backups")

    assert shown.id == disk.id.replace(azure.group, azure.group.upper()) != disk.id
    assert snapshot.creation_data.source_unique_id == shown.unique_id
    assert [found.id for found in client.snapshots.list_by_resource_group("backups")] == [snapshot.id]
    assert list(client.snapshots.list_by_resource_group(azure.group)) == []


def test_a_repeated_put_succeeds_and_keeps_the_old_data(azure, put):
    disk = azure.create_disk(content="old")
    first = put("snapshots", "copy", copy_of(disk))
    azure.write(disk, "new")

    assert put("snapshots", "copy", copy_of(disk)).unique_id == first.unique_id
    assert put("snapshots", "copy", copy_of(azure.create_disk())) == "BadRequest"
    assert [snapshot.content for snapshot in azure.snapshots()] == ["old"]


def test_premium_v2_snapshots_look_finished_before_they_are(azure, client, put):
    disk = azure.create_disk(type="PremiumV2_LRS")
    azure.hold()

    assert put("snapshots", "full", copy_of(disk)) == "InvalidParameter"
    results = [put("snapshots", name, copy_of(disk, incremental=True)) for name in "abcd"]
    assert (results[0].provisioning_state, results[0].completion_percent) == ("Succeeded", 50)
    finished = next(json.loads(request.reply) for request in azure.requests if request.operation == "get_operation")
    assert "completionPercent" not in finished["properties"]["output"]["properties"]
    assert results[3] == "OperationNotAllowed"

    azure.release()
    assert client.snapshots.get(azure.group, "a").completion_percent == 100
    assert put("disks", "new", copy_of(results[0]) | {"sku": {"name": "Premium_LRS"}}) == "InvalidParameter"
    restored = put("disks", "new", copy_of(results[0]) | {"sku": {"name": "PremiumV2_LRS"}})
    assert restored.creation_data.logical_sector_size == 4096


def test_the_eighth_incremental_snapshot_in_five_minutes_is_throttled(azure, client):
    body = json.dumps(copy_of(azure.create_disk(), incremental=True)).encode()
    for name in "abcdefg":
        client.snapshots.begin_create_or_update(azure.group, name, body, polling=False)

    with pytest.raises(HttpResponseError, match="TooManyRequests") as caught:
        client.snapshots.begin_create_or_update(azure.group, "h", body)
    assert caught.value.response.headers["Retry-After"] == "1"


def test_a_restore_must_fit_its_snapshot(azure, put):
    snapshot = azure.create_snapshot(azure.create_disk(size_gib=20))

    assert put("disks", "new", copy_of(snapshot, diskSizeGB=19)) == "InvalidParameter"
    assert put("disks", "new", copy_of(snapshot) | {"location": "westus"}) == "BadRequest"
    restored = azure.disk(put("disks", "new", copy_of(snapshot) | {"sku": {"name": "StandardSSD_ZRS"}}).id)
    assert (restored.size_gib, restored.regional, restored.zones) == (20, True, azure.zones)


def test_a_token_is_needed(azure):
    url = f"{azure.url}{azure.create_disk().id}?api-version=2024-03-02"
    statuses = [
        requests.get(url, headers={"Authorization": f"Bearer {token}"}, verify=azure.ca_bundle, timeout=30).status_code
        for token in (auth.ACCESS_TOKEN, "wrong")
    ]
    assert statuses == [200, 401]


@pytest.mark.skipif(hasattr(models.Disk, "_attribute_map"), reason="this SDK predates the simulated API version")
def test_schemas_and_replies_fit_the_sdks_models(azure):
    disks = [azure.create_disk(key=azure.key, regional=True), azure.create_disk(type="UltraSSD_LRS", tags={"a": "b"})]

    assert [
        *azure_misfits(rules.DISK, "Disk", values=False),
        *azure_misfits(rules.SNAPSHOT, "Snapshot", values=False),
    ] == []
    for disk in disks:
        assert [*azure_misfits(disk.raw, "Disk"), *azure_misfits(azure.create_snapshot(disk).raw, "Snapshot")] == []
