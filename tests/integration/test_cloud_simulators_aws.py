"""What the EC2 layer adds to moto, seen through botocore."""

import pytest
from botocore.exceptions import ClientError
from cloud_models import misfits

from lab import wait_until
from lab.clouds import Clouds, sdk

ZONE = "us-east-1a"
ABSENT = "vol-0123456789abcdef0"


@pytest.fixture(scope="module")
def connected(tmp_path_factory):
    with Clouds(tmp_path_factory.mktemp("clouds")) as clouds:
        yield clouds.aws, sdk.boto3_client(clouds.env)


@pytest.fixture
def aws(connected):
    connected[0].reset()
    connected[0].delay = 0
    return connected[0]


@pytest.fixture
def ec2(connected, aws):
    return connected[1]


def refusal(call, **params):
    with pytest.raises(ClientError) as caught:
        call(**params)
    return caught.value.response["Error"]["Code"]


def volume_ids(reply):
    return [volume["VolumeId"] for volume in reply["Volumes"]]


def tagged(tags, kind="volume"):
    return {"TagSpecifications": [{"ResourceType": kind, "Tags": [{"Key": k, "Value": v} for k, v in tags.items()]}]}


def of_instance(instance, **selection):
    return {"InstanceSpecification": {"InstanceId": instance, **selection}}


def by_filter(name, *values):
    return {"Filters": [{"Name": name, "Values": list(values)}]}


@pytest.mark.parametrize(
    ("params", "code"),
    [
        ({"VolumeType": "gp2", "Iops": 3000}, "InvalidParameterDependency"),
        ({"VolumeType": "io2"}, "InvalidParameterDependency"),
        ({"VolumeType": "io2", "Iops": 500, "Throughput": 200}, "InvalidParameterDependency"),
        ({"KmsKeyId": "alias/mine"}, "InvalidParameterDependency"),
        ({"VolumeType": "gp3", "Iops": 100}, "InvalidParameterValue"),
        ({"VolumeType": "gp9"}, "InvalidParameterValue"),
        ({"AvailabilityZone": "eu-west-1a"}, "InvalidZone.NotFound"),
        ({"ClientToken": "x" * 65}, "InvalidParameterValue"),
        ({"SnapshotId": "nightly"}, "InvalidSnapshotID.Malformed"),
        ({"SnapshotId": "snap-01234567"}, "InvalidSnapshot.NotFound"),
        ({"DryRun": True}, "DryRunOperation"),
        (tagged({"aws:backup": ""}), "InvalidParameterValue"),
        (tagged({"k" * 128: ""}), "InvalidParameterValue"),
        (tagged({"k": "v" * 257}), "InvalidParameterValue"),
        (tagged({"k": "v"}, "snapshot"), "InvalidParameterValue"),
        (tagged({str(number): "" for number in range(51)}), "TagLimitExceeded"),
    ],
)
def test_a_bad_volume_is_refused(aws, ec2, params, code):
    assert refusal(ec2.create_volume, **{"AvailabilityZone": ZONE, "Size": 10} | params) == code
    assert aws.disks() == []


def test_lookups_by_id_fail_where_filters_omit(aws, ec2):
    disk, abroad = aws.create_disk(), aws.create_disk(zone="us-west-2-lax-1a")

    assert refusal(ec2.describe_volumes, VolumeIds=[disk.id, ABSENT]) == "InvalidVolume.NotFound"
    assert refusal(ec2.describe_volumes, VolumeIds=[abroad.id]) == "InvalidVolume.NotFound"
    assert refusal(ec2.describe_volumes, VolumeIds=["vol-xyz"]) == "InvalidVolumeID.Malformed"
    assert refusal(ec2.describe_volumes, VolumeIds=[disk.id], MaxResults=5) == "InvalidParameterCombination"
    assert refusal(ec2.describe_volumes, **by_filter("volume-id", *[ABSENT] * 201)) == "FilterLimitExceeded"
    assert refusal(ec2.describe_volumes, **by_filter("colour", "red")) == "InvalidParameterValue"
    assert volume_ids(ec2.describe_volumes(**by_filter("volume-id", disk.id, *[ABSENT] * 199))) == [disk.id]
    assert volume_ids(sdk.boto3_client(aws.env, region="us-west-2").describe_volumes()) == [abroad.id]


def test_tag_filters_take_wildcards(aws, ec2):
    starred, plain = aws.create_disk(tags={"app": "db*"}), aws.create_disk(tags={"app": "db1"})
    aws.create_disk()

    assert volume_ids(ec2.describe_volumes(**by_filter("tag:app", "db*"))) == [starred.id, plain.id]
    assert volume_ids(ec2.describe_volumes(**by_filter("tag:app", r"db\*"))) == [starred.id]
    assert volume_ids(ec2.describe_volumes(**by_filter("tag-key", "app"))) == [starred.id, plain.id]


def test_a_hidden_volume_shows_only_by_id_or_on_request(aws, ec2):
    disk = aws.create_disk(hidden=True)

    assert volume_ids(ec2.describe_volumes(**by_filter("volume-id", disk.id))) == []
    assert volume_ids(ec2.describe_volumes(VolumeIds=[disk.id])) == [disk.id]
    assert volume_ids(ec2.describe_volumes(IncludeManagedResources=True)) == [disk.id]


def test_a_client_token_makes_one_volume_and_is_spoilt_by_failure(aws, ec2):
    params = {"AvailabilityZone": ZONE, "Size": 10, "ClientToken": "one"}
    first, second = ec2.create_volume(**params), ec2.create_volume(**params)
    assert (first["State"], second["State"], len(aws.disks())) == ("creating", "available", 1)
    assert refusal(ec2.create_volume, **params | {"Size": 11}) == "IdempotentParameterMismatch"

    params |= {"ClientToken": "two", "Encrypted": True, "KmsKeyId": "alias/revoked"}
    assert aws.disk(ec2.create_volume(**params)["VolumeId"]).raw["State"] == "error"
    assert refusal(ec2.create_volume, **params) == "IdempotentParameterMismatch"


def test_a_snapshot_keeps_size_and_key_but_not_type_or_tags(aws, ec2):
    snapshot = aws.create_snapshot(aws.create_disk(size_gib=50, type="io2", iops=900, key=aws.key, tags={"a": "b"}))
    params = {"AvailabilityZone": ZONE, "SnapshotId": snapshot.id}

    restored = aws.disk(ec2.create_volume(**params)["VolumeId"])

    assert snapshot.raw["KmsKeyId"] == aws.key
    assert (restored.size_gib, restored.key, restored.type, restored.iops, restored.tags) == (
        50,
        aws.key,
        "gp2",
        150,
        {},
    )
    assert refusal(ec2.create_volume, Size=49, **params) == "InvalidParameterValue"


def test_snapshots_of_one_volume_are_limited(aws, ec2):
    disk = aws.create_disk()
    aws.hold()
    for _ in range(4):
        made = ec2.create_snapshot(VolumeId=disk.id)
        assert refusal(ec2.create_snapshot, VolumeId=disk.id) == "SnapshotCreationPerVolumeRateExceeded"
        aws.age_snapshot(made["SnapshotId"], 15)
    ec2.create_snapshot(VolumeId=disk.id)

    assert refusal(ec2.create_snapshot, VolumeId=disk.id) == "ConcurrentSnapshotLimitExceeded"
    pending = ec2.describe_snapshots(OwnerIds=["self"])["Snapshots"]
    assert [(snapshot["State"], snapshot["Progress"]) for snapshot in pending] == [("pending", "50%")] * 5


def test_an_empty_tag_set_shows_at_creation_but_not_in_lists(aws, ec2):
    assert ec2.create_snapshot(VolumeId=aws.create_disk().id)["Tags"] == []
    assert "Tags" not in ec2.describe_snapshots()["Snapshots"][0]


def test_an_archived_snapshot_must_be_brought_back_first(aws, ec2):
    snapshot = aws.create_snapshot(aws.create_disk(content="cold"))
    aws.archive(snapshot)
    params = {"AvailabilityZone": ZONE, "SnapshotId": snapshot.id}

    assert refusal(ec2.create_volume, **params) == "IncorrectState"
    ec2.restore_snapshot_tier(SnapshotId=snapshot.id, PermanentRestore=True)
    assert aws.disk(ec2.create_volume(**params)["VolumeId"]).content == "cold"


def test_the_recycle_bin_gives_the_same_volume_back(aws, ec2):
    kept, lost = aws.create_disk(content="kept"), aws.create_disk()
    aws.delete_disk(kept, recycle=True)
    aws.delete_disk(lost)

    assert volume_ids(ec2.list_volumes_in_recycle_bin()) == [kept.id]
    assert refusal(ec2.describe_volumes, VolumeIds=[kept.id]) == "InvalidVolume.NotFound"
    assert refusal(ec2.restore_volume_from_recycle_bin, VolumeId=lost.id) == "InvalidVolume.NotFound"
    ec2.restore_volume_from_recycle_bin(VolumeId=kept.id)
    wait_until(lambda: aws.disks() == [kept], "the volume to be back")


def test_replies_fit_botocores_model(aws, ec2):
    awkward = {"note": "<a & b>\r\n"}
    aws.delete_disk(aws.create_disk(), recycle=True)
    volume = ec2.create_volume(AvailabilityZoneId="use1-az1", Size=10, Encrypted=True, **tagged(awkward))["VolumeId"]
    aws.inject("create_snapshot", "fail")
    ec2.create_snapshot(VolumeId=volume, **tagged(awkward, "snapshot"))
    aws.create_snapshot(aws.create_disk(hidden=True))

    listed = ec2.describe_volumes(IncludeManagedResources=True)["Volumes"]
    assert listed[0]["Tags"] == [{"Key": "note", "Value": awkward["note"]}]
    assert [snapshot["State"] for snapshot in ec2.describe_snapshots()["Snapshots"]] == ["error", "completed"]
    assert len(ec2.list_volumes_in_recycle_bin()["Volumes"]) == 1
    assert len(ec2.describe_availability_zones(ZoneIds=["use1-az1"])["AvailabilityZones"]) == 1
    assert misfits(aws) == []


def test_sts_names_the_account(aws):
    assert sdk.boto3_client(aws.env, "sts").get_caller_identity()["Account"] == aws.account
    assert refusal(sdk.boto3_client(aws.wrong_env, "sts").get_caller_identity) == "InvalidClientTokenId"
    at_ec2 = sdk.boto3_client(aws.env | {"AWS_ENDPOINT_URL_STS": aws.url}, "sts")
    assert refusal(at_ec2.get_caller_identity) == "InvalidAction"


def test_create_snapshots_takes_all_that_is_not_left_out_with_the_same_tags_and_start(aws, ec2):
    wanted, other = aws.create_disk(), aws.create_disk()
    instance = aws.create_instance(wanted, other)
    selection = of_instance(instance, ExcludeDataVolumeIds=[other.id])

    boot, data = ec2.create_snapshots(**selection, **tagged({"a": "b"}, "snapshot"))["Snapshots"]

    assert (aws.snapshot(boot["SnapshotId"]).content, data["VolumeId"]) == ("an operating system", wanted.id)
    assert (boot["StartTime"], boot["Tags"]) == (data["StartTime"], [{"Key": "a", "Value": "b"}])
    assert misfits(aws) == []


def test_create_snapshots_refuses_as_a_whole(aws, ec2):
    disks = [aws.create_disk().id for _ in range(42)]
    instance = aws.create_instance(*disks)
    [boot] = {disk.id for disk in aws.disks()} - set(disks)
    for excluded in (disks[:41], [boot]):
        selection = of_instance(instance, ExcludeDataVolumeIds=excluded)
        assert refusal(ec2.create_snapshots, **selection) == "InvalidParameterValue"
    assert refusal(ec2.create_snapshots, **of_instance("i-0123456789abcdef0")) == "InvalidInstanceID.NotFound"
    ec2.create_snapshot(VolumeId=disks[-1])
    assert refusal(ec2.create_snapshots, **of_instance(instance)) == "SnapshotCreationPerVolumeRateExceeded"
    assert len(aws.snapshots()) == 1
