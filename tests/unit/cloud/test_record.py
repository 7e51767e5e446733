"""Snapshots outlive releases, so a record of format 1 must stay readable. Never regenerate the fixture."""

import base64
import json
import os
import re
import zlib
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ansible_collections.lifeboat.k8s.plugins.module_utils._cloud import record, tags
from ansible_collections.lifeboat.k8s.plugins.module_utils._cloud.gcp import shapes as gcp
from ansible_collections.lifeboat.k8s.plugins.module_utils._cloud.model import Disk, DiskRef, SnapshotRequest
from ansible_collections.lifeboat.k8s.plugins.module_utils._errors import BadInput

STORED = json.loads((Path(__file__).parent / "record_format_1.json").read_text())
RECORD, _ = tags.from_tags(STORED["tags"])


def as_tags(data):
    return {tags.OURS: "1", **tags.spread(base64.b64encode(zlib.compress(data)).decode(), 256)}


def test_format_1_gives_the_disk_and_both_manifests():
    assert (RECORD.name, RECORD.cluster, RECORD.claim_name) == ("Before Upgrade", "cluster-uid", "shop/data")
    assert (RECORD.disk.size_gib, RECORD.disk.settings) == (100, {"VolumeType": "gp3", "Iops": 4000})
    new = Disk(DiskRef("aws", "vol-1234abcd", zone="us-east-1b"), "vol-1234abcd", 100, ("us-east-1b",))
    volume, claim = record.manifests(RECORD, new)
    assert volume["spec"]["csi"] == {"driver": "ebs.csi.aws.com", "volumeHandle": "vol-1234abcd"}
    assert volume["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
    assert claim["metadata"] == {"namespace": "shop", "name": "data", "labels": {"app": "db"}}
    assert (claim["spec"]["volumeName"], volume["spec"]["claimRef"]["name"]) == ("pv-1", "data")


def test_format_1_in_a_google_description():
    raw = {"name": "s", "creationTimestamp": "2026-01-01T00:00:00-08:00", **STORED["gcp"]}
    assert gcp.snapshot(raw, "project").record == RECORD


def test_a_volume_whose_claim_was_gone_still_yields_one():
    _, claim = record.manifests(replace(RECORD, claim=None))
    assert claim["metadata"] == {"namespace": "shop", "name": "data"}
    assert claim["spec"]["resources"] == {"requests": {"storage": "100Gi"}}


def test_what_belongs_to_the_old_binding_is_not_recorded():
    marks = {"uid": "u", "deletionTimestamp": "t", "annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    sources = {"dataSource": {"name": "s"}, "dataSourceRef": {"name": "s"}}
    claim = {"metadata": RECORD.claim["metadata"] | marks, "spec": RECORD.claim["spec"] | sources, "status": {}}
    bound = {"claimRef": RECORD.volume["spec"]["claimRef"] | {"uid": "u"}}
    volume = {**RECORD.volume, "spec": RECORD.volume["spec"] | bound}
    request = SnapshotRequest(RECORD.disk, volume=volume, claim=claim, cluster="cluster-uid")
    assert record.build(request, "Before Upgrade") == RECORD


@pytest.mark.parametrize(
    ("stored", "problem"),
    [
        ({k: v for k, v in STORED["tags"].items() if k != "lifeboat-record-1"}, "damaged"),
        ({tags.OURS: "1"}, "damaged"),
        ({tags.OURS: "1", "lifeboat-record-0": "é"}, "damaged"),
        (as_tags(b"[]"), "damaged"),
        (as_tags(b" " * 5_000_000 + b"{}"), "damaged"),
        (as_tags(b'{"format": 2}'), "upgrade lifeboat.k8s"),
    ],
)
def test_a_bad_record_is_reported_and_never_half_read(stored, problem):
    found, reason = tags.from_tags(stored)
    assert found is None
    assert problem in reason


def test_the_drivers_tags_are_the_last_to_go():
    crowded = {f"tag-{n}": os.urandom(128).hex() for n in range(49)} | dict(RECORD.disk.tags)
    body = gcp.snapshot_body(replace(RECORD, disk=replace(RECORD.disk, tags=crowded)), "k", {}, "")
    assert len(body["labels"]) <= 64
    assert len(body["description"]) <= 2048
    kept = gcp.snapshot({**body, "creationTimestamp": "2026-01-01T00:00:00Z"}, "project").record
    assert kept.disk.tags["ebs.csi.aws.com/cluster"] == "true"
    assert 1 < len(kept.disk.tags) < 50
    assert kept.omitted
    assert "ebs.csi.aws.com/cluster" in tags.overlaid("aws", crowded, {}, 49)


@settings(deadline=None, max_examples=60)
@given(st.text(max_size=200))
def test_any_name_gives_a_valid_resource_name(name):
    assert re.fullmatch(r"[a-z][-a-z0-9]{0,61}[a-z0-9]", tags.resource_name(name, tags.digest("key")))


@pytest.mark.parametrize("name", ["x" * 129, "bell\a"])
def test_unusable_names_are_refused(name):
    with pytest.raises(BadInput, match="128 printable"):
        tags.clean_name(name)
