"""Every version must open the checkpoints that earlier ones wrote. Never record the fixtures again."""

import json
from pathlib import Path

import pytest
from frozen import thaw

from ansible_collections.lifeboat.k8s.plugins.module_utils._ansible.runner import Module
from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.checkpoints.store import CheckpointStore
from in_process import execute
from lab.applications import encoded

FORMAT_1 = json.loads(Path(__file__).with_name("checkpoint_format_1.json").read_text())["checkpointed"]


@pytest.mark.usefixtures("snapshots")
def test_a_checkpoint_of_format_1_opens_whole(lab):
    namespace, found = thaw(lab, FORMAT_1).namespace, []

    def read(run, _):
        store = CheckpointStore(run.context)
        found.extend((each, store.contents(each)) for each in store.of(namespace))
        yield from ()

    assert execute(Module("test", {}, read), lab.kubeconfig)["succeeded"]

    ((checkpoint, contents),) = found
    assert (checkpoint.name, checkpoint.scope, checkpoint.has_secrets) == ("golden", "objects", True)
    assert [member.claim.name for member in checkpoint.members] == ["data", "wal"]
    assert sorted(name for name, snapshot in checkpoint.snapshots.items() if snapshot) == ["data", "wal"]
    assert contents.secret("db").live["data"] == {"password": encoded("first")}
    assert [each.manifest["data"] for each in contents.objects if each.ref.name == "settings"] == [{"mode": "a"}]
