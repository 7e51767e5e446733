"""The store of checkpoints, through a made-up operation on the real control plane."""

import base64

import pytest

from ansible_collections.lifeboat.k8s.plugins.module_utils._ansible.runner import Module
from ansible_collections.lifeboat.k8s.plugins.module_utils._engine.phases import Work
from ansible_collections.lifeboat.k8s.plugins.module_utils._engine.plan import Job, Plan, Stage
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.kinds import NAMESPACE
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.objects import Ref
from ansible_collections.lifeboat.k8s.plugins.module_utils._procedures.checkpoints import remove, write
from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.checkpoints.store import CheckpointStore
from in_process import execute

HOME = "lifeboat-system"


def perform(lab, workflow):
    return execute(Module("test", {}, lambda run, _: workflow(run)), lab.kubeconfig)


def checkpoint(lab, space):
    def workflow(run):
        seen, writer = run.observe(), write.Writer(run)
        drafts = writer.read(seen, [seen.get(Ref(NAMESPACE, "", space))], "protect", "objects")
        yield from write.write_checkpoints(run, writer, drafts)

    return perform(lab, workflow)


def stored(lab, space):
    """Each complete checkpoint's password and settings, newest first."""
    found = []

    def workflow(run):
        store = CheckpointStore(run.context)
        for each in store.of(space):
            contents = store.contents(each)
            settings = next(saved for saved in contents.objects if saved.ref.name == "settings")
            found.append((base64.b64decode(contents.secret("db").live["data"]["password"]), settings.manifest["data"]))
        yield from ()

    assert perform(lab, workflow)["succeeded"]
    return found


def remove_oldest(lab, space):
    def workflow(run):
        oldest = CheckpointStore(run.context).every(space)[-1]
        steps = [remove.remove_step(oldest, HOME), remove.drop_unused_step(oldest.namespace, HOME)]
        yield Work(lambda _: Plan([Stage("Remove", [Job((oldest.namespace,), steps)])]))

    assert perform(lab, workflow)["succeeded"]


def holders(lab, space, kind):
    return lab.api.list(kind, HOME, labelSelector=f"lifeboat.k8s/checkpoint-of={space}")


def configure(lab, space, password, colour):
    for kind, name, body in (
        ("Secret", "db", {"stringData": {"password": password}}),
        ("ConfigMap", "settings", {"data": {"colour": colour}}),
    ):
        lab.api.apply({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": space}, **body})


def test_each_checkpoint_keeps_its_own_time_and_shares_what_has_not_changed(lab, space):
    for password, colour in (("monday", "red"), ("monday", "blue"), ("friday", "blue")):
        configure(lab, space, password, colour)
        assert checkpoint(lab, space)["changed"]

    assert not checkpoint(lab, space)["changed"]
    red, blue = {"colour": "red"}, {"colour": "blue"}
    assert stored(lab, space) == [(b"friday", blue), (b"monday", blue), (b"monday", red)]
    assert len(holders(lab, space, "Secret")) == 2
    assert base64.b64encode(b"monday").decode() not in str(holders(lab, space, "ConfigMap"))

    remove_oldest(lab, space)
    assert stored(lab, space) == [(b"friday", blue), (b"monday", blue)]
    remove_oldest(lab, space)
    assert (stored(lab, space), len(holders(lab, space, "Secret"))) == ([(b"friday", blue)], 1)
    remove_oldest(lab, space)
    assert holders(lab, space, "Secret") + holders(lab, space, "ConfigMap") == []


def test_past_the_limit_nothing_is_written(lab, space, monkeypatch):
    configure(lab, space, "monday", "x" * 500_000)
    monkeypatch.setattr(write, "MOST_STORE_BYTES", 400_000)

    assert "of etcd, and the limit is" in checkpoint(lab, space)["msg"]
    assert holders(lab, space, "ConfigMap") == []


@pytest.mark.parametrize("failing", ["_add", "_complete"])
def test_one_that_was_cut_short_is_never_read(lab, space, monkeypatch, failing):
    def fail(*_):
        raise write.LifeboatError("Cut short.")

    configure(lab, space, "monday", "red")
    with monkeypatch.context() as patch:
        patch.setattr(write.Writer if failing == "_add" else write, failing, fail)
        assert not checkpoint(lab, space)["succeeded"]

    assert stored(lab, space) == []
    assert checkpoint(lab, space)["changed"]
    assert stored(lab, space) == [(b"monday", {"colour": "red"})]
