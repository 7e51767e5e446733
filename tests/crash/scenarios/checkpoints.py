"""protect with a checkpoint of two disks and a Secret, and the retention of last night's."""

import base64
import json

from crash.scenarios.catalogue import scenario
from crash.scene import Command
from lab.clock import NIGHT, age_journal
from lab.examples import manifest

_OF, _PART = "lifeboat.k8s/checkpoint-of", "lifeboat.k8s/checkpoint-part"


def _held(scene, kind):
    found = scene.api.list(kind, scene.journal, labelSelector=f"{_OF}={scene.name}")
    return {each["metadata"]["name"]: each for each in found}


def _checkpoints(scene):
    """For each header: its record, the passwords that it leads to, and how many of its snapshots exist."""
    parts, copies = _held(scene, "configmap"), _held(scene, "secret")
    present = {snapshot.id for snapshot in scene.snapshots()}
    found = []
    for header in (each for each in parts.values() if each["metadata"]["labels"][_PART] == "header"):
        record, passwords = json.loads(header["data"]["header"]), []
        if record["complete"]:  # A KeyError here is a checkpoint that claims to be complete, and lacks a part.
            summary = json.loads(parts[record["index"][0]]["data"]["items"])[0]
            items = [item for name in summary["objects"] for item in json.loads(parts[name]["data"]["items"])]
            saved = (copies[item["copy"]]["data"]["password"] for item in items if "copy" in item)
            passwords = [base64.b64decode(each).decode() for each in saved]
        found.append((header, passwords, len(present.intersection(record["snapshots"].values()))))
    return found


def _is_whole_or_visibly_not(scene):
    """A restore would take a whole checkpoint: tonight's if that is complete, else last night's."""
    whole = {}
    for header, passwords, snapshots in _checkpoints(scene):
        is_complete = json.loads(header["data"]["header"])["complete"]
        if is_complete and passwords != ["old"]:
            assert (passwords, snapshots) == (["new"], 2), "It is marked complete, and is not whole."
        if is_complete and snapshots == 2:
            whole[passwords[0]] = header["metadata"]["labels"]["lifeboat.k8s/checkpoint"]
    assert whole, "No whole checkpoint is left."
    restore = Command("pv_rebind", {"namespaces": scene.name, "from_snapshot": True, "check": True})
    chosen = [each["id"] for each in scene.succeed(restore)["checkpoints"] if each["use"] == "read"]
    assert chosen == [whole.get("new", whole.get("old"))]


def _has_only_tonights(scene):
    assert [(passwords, snapshots) for _, passwords, snapshots in _checkpoints(scene)] == [(["new"], 2)]
    assert (len(_held(scene, "secret")), len(scene.snapshots())) == (1, 2)


@scenario("protect", ["aws"], check=_has_only_tonights, check_after_fault=_is_whole_or_visibly_not)
def checkpoint_in_place_of_the_last(scene):
    for name in ("data", "wal"):
        scene.claim(name, used=False)
    scene.api.create(manifest("Secret", "db", scene.name, stringData={"password": "old"}))
    nightly = Command("cloud_disk_snapshot", {"namespaces": scene.name, "keep_last": 1}, role="protect")
    scene.succeed(nightly)
    age_journal(scene.api, scene.journal, NIGHT)
    for snapshot in scene.snapshots():
        scene.cloud.age_snapshot(snapshot, NIGHT)
    scene.api.patch("secret", "db", {"stringData": {"password": "new"}}, scene.name)
    return nightly
