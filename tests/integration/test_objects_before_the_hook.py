"""A hook that stops the application for its snapshots does not get it saved as stopped."""

import json

import pytest

from in_process import call
from lab.applications import encoded, password_of
from lab.clock import NIGHT
from lab.database import Database
from lab.examples import manifest
from repairs import JOURNAL, rebind, succeeded


def headers(lab, space):
    selector = f"lifeboat.k8s/checkpoint-of={space},lifeboat.k8s/checkpoint"
    return lab.api.list("configmap", JOURNAL, labelSelector=selector)


def first_link(lab, space, **options):
    options |= {"namespaces": space, "before_checkpoint": True, "before_hook": True}
    return succeeded(call("k8s_pv_retain", lab.kubeconfig, **options))


def set_replicas(lab, space, replicas):
    lab.api.patch("statefulset", "db", {"spec": {"replicas": replicas}}, space)


def protect_while_stopped(lab, space, *, check=False):
    """The links of protect, around hooks that scale the database down and up."""
    result = first_link(lab, space, check=check)
    for wait, replicas in ((False, 0), (True, 1)):
        if not check:
            set_replicas(lab, space, replicas)
        options = {"namespaces": space, "cloud": False, "wait": wait, "quiesced": not wait}
        result = succeeded(call("cloud_disk_snapshot", lab.kubeconfig, check=check, continues=result, **options))
    return result


def test_the_replicas_are_those_before_the_hook_and_the_secrets_those_of_the_snapshots(lab, space, tmp_path):
    def hook(name, *commands):
        kubectl = [str(lab.bin / "kubectl"), f"--kubeconfig={lab.kubeconfig}", "-n", space]
        tasks = [{"ansible.builtin.command": {"argv": [*kubectl, *each]}} for each in commands]
        (tmp_path / name).write_text(json.dumps(tasks))
        return {f"lifeboat_{name}": str(tmp_path / name)}

    def scale(replicas):
        return ["scale", "statefulset/db", f"--replicas={replicas}"]

    def set_key(value):
        return ["patch", "secret/key", "-p", json.dumps({"data": {"password": encoded(value)}})]

    lab.snapshotter.add_class()
    db = Database(lab, space).install()
    lab.api.create(manifest("Secret", "key", space, data={"password": encoded("before")}))
    hooks = hook("before_snapshot", scale(0), set_key("quiesced")) | hook("after_snapshot", scale(1), set_key("after"))

    lab.playbook("protect", lifeboat_namespaces=space, **hooks).succeeded()

    assert len(headers(lab, space)) == 1
    lab.api.delete("namespace", space)
    lab.api.wait_gone("namespace", space)
    succeeded(rebind(lab, namespaces=[space], recreate_namespace=True, cloud=False))
    assert lab.api.get("statefulset", "db", space)["spec"]["replicas"] == 1
    assert (db.why_not_ready(), password_of(lab, space, "key")) == ("", "quiesced")


def test_check_mode_shows_that_the_objects_are_kept_and_a_second_run_changes_nothing(lab, space):
    Database(lab, space).install()
    mark = lab.mark()
    check = protect_while_stopped(lab, space, check=True)
    assert lab.writes(mark) == []

    result = protect_while_stopped(lab, space)

    expected = ["retain", "keep_objects", "checkpoint", "drop_kept_objects"]
    for each, status in ((check, "planned"), (result, "done")):
        assert [action["action"] for action in each["actions"] if action["status"] == status] == expected
    assert not protect_while_stopped(lab, space)["link"]["changed"]
    assert len(headers(lab, space)) == 1


@pytest.mark.parametrize("is_unchanged", [False, True], ids=["the first run", "a run with nothing new"])
def test_what_the_hook_of_a_killed_run_has_stopped_is_saved_as_running(lab, space, is_unchanged):
    db = Database(lab, space).install()
    if is_unchanged:
        protect_while_stopped(lab, space)
    first_link(lab, space)
    set_replicas(lab, space, 0)
    lab.pass_time(NIGHT)
    lab.api.patch("configmap", "db", {"data": {"version": "changed since"}}, space)

    protect_while_stopped(lab, space)

    assert all(each["immutable"] for each in headers(lab, space))
    lab.api.delete("namespace", space)
    lab.api.wait_gone("namespace", space)
    succeeded(rebind(lab, namespaces=[space], recreate_namespace=True, cloud=False))
    assert (len(db.pods()), db.why_not_ready()) == (1, "")
    assert lab.api.get("configmap", "db", space)["data"] == {"version": "changed since"}
