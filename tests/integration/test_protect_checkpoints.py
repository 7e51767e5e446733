"""protect writes one checkpoint for each namespace, and a name means one of them."""

import base64
import json

import pytest
from role_links import run_chain

from lab.clock import DAY
from lab.clouds.builder import cloud_claim
from repairs import JOURNAL, succeeded


@pytest.fixture
def aws(lab, cloud_environment):
    lab.clouds.aws.rate_limits = False
    return lab.clouds.aws


def protect(lab, space, **options):
    return run_chain("protect", lab.kubeconfig, **{"namespaces": [space], **options})


def set_key(lab, space, value):
    metadata = {"name": "db", "namespace": space}
    lab.api.apply({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"key": value}})


def saved_keys(lab, space):
    """The values that the journal's namespace has of this namespace's Secrets, in whatever store."""
    copies = (each for each in lab.api.list("secret", JOURNAL) if space in each["metadata"].get("labels", {}).values())
    return {base64.b64decode(value).decode() for each in copies for value in each["data"].values()}


def headers(lab, space):
    """By ID, oldest first: each checkpoint's record, with its name."""
    selector = f"lifeboat.k8s/checkpoint-of={space},lifeboat.k8s/checkpoint"
    found = lab.api.list("configmap", JOURNAL, labelSelector=selector)
    records = {}
    for header in sorted(found, key=lambda each: each["metadata"]["annotations"]["lifeboat.k8s/time"]):
        name = header["metadata"]["annotations"].get("lifeboat.k8s/name", "")
        records[header["metadata"]["labels"]["lifeboat.k8s/checkpoint"]] = {
            **json.loads(header["data"]["header"]),
            "name": name,
        }
    return records


def names(lab, space):
    return [record["name"] for record in headers(lab, space).values()]


def snapshots(result):
    return {snapshot["id"] for snapshot in result["snapshots"]}


def left(aws):
    return {snapshot.id for snapshot in aws.snapshots()}


def test_a_checkpoint_is_reused_only_while_its_secrets_are_unchanged(lab, space, aws):
    for name in ("data", "wal"):
        cloud_claim(lab, aws, space, name, pod=False)
    set_key(lab, space, "monday")

    checked = succeeded(protect(lab, space, check=True))
    assert "checkpoint" in [action["action"] for action in checked["actions"]]
    assert (headers(lab, space), left(aws)) == ({}, set())

    first = succeeded(protect(lab, space))
    [record] = headers(lab, space).values()
    assert (record["complete"], set(record["snapshots"].values())) == (True, snapshots(first))
    assert saved_keys(lab, space) == {"monday"}

    again = succeeded(protect(lab, space))
    assert not again["changed"]
    assert [(each["id"], each["use"]) for each in again["checkpoints"]] == [(first["checkpoints"][0]["id"], "reused")]

    set_key(lab, space, "friday")
    later = succeeded(protect(lab, space))
    assert (len(headers(lab, space)), len(left(aws))) == (2, 4)
    assert snapshots(later).isdisjoint(snapshots(first))


def test_a_name_that_is_used_again_months_later_is_refused_until_it_may_be_replaced(lab, space, aws):
    cloud_claim(lab, aws, space, "data", pod=False)
    january = succeeded(protect(lab, space, snapshot_name="before-upgrade"))
    assert not succeeded(protect(lab, space, snapshot_name="before-upgrade"))["changed"]
    lab.pass_time(90 * DAY)

    refused = protect(lab, space, snapshot_name="Before-Upgrade")
    assert not refused["succeeded"]
    assert "90 days ago" in refused["msg"]
    assert "lifeboat_allow_replace=true" in refused["msg"]
    assert left(aws) == snapshots(january)

    succeeded(protect(lab, space, snapshot_name="before-upgrade", allow_replace=True))
    assert (names(lab, space), len(left(aws))) == (["", "before-upgrade"], 2)
    assert not succeeded(protect(lab, space, snapshot_name="before-upgrade", allow_replace=True))["changed"]
