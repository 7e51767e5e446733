"""Both examples go down and up, again and again."""

import contextlib
import os
import shutil

import pytest

from in_process import call, done
from lab import LabError, examples, wait_until
from lab.examples import CLAIMS
from lab.operator import Operator

CYCLES = [(True, 2), *(pytest.param(keep_data, 10, marks=pytest.mark.full) for keep_data in (True, False))]


@pytest.fixture(autouse=True)
def _kustomize(lab, monkeypatch):
    monkeypatch.setenv("PATH", f"{lab.bin}{os.pathsep}{os.environ['PATH']}")


def run(lab, module, *paths, **options):
    result = call(module, lab.kubeconfig, manifests=[str(path) for path in paths], **options)
    assert result["succeeded"], result["msg"]
    return result


def stages(result):
    return list(dict.fromkeys(action["stage"] for action in result["actions"]))


@pytest.mark.parametrize(("keep_data", "cycles"), CYCLES)
def test_the_examples_go_down_and_up_leaving_nothing(lab, space, tmp_path, keep_data, cycles):
    widgets = f"{space}-widgets"
    paths = examples.database(lab, space, tmp_path), examples.operator(tmp_path, widgets)
    lab.api.wait_for("configmap", "kube-root-ca.crt", space)
    before = examples.stored(lab)
    kept = {f"/registry/persistentvolumes/demo-db-{index}" for index in range(3) if keep_data}
    expected = dict.fromkeys(CLAIMS, "")

    def left_in_etcd():
        # By name, since controllers may still be writing about an earlier test's objects.
        return {key for key in examples.stored(lab) - before if any(n in key for n in (space, "demo-db", "widget"))}

    with Operator(lab, widgets, f"{widgets}.example.com") as operator:
        for cycle in range(cycles):
            assert run(lab, "k8s_rebuild", *paths)["changed"]
            assert {name: lab.pod_content(space, name.removeprefix("data-")) for name in CLAIMS} == expected
            assert not run(lab, "k8s_rebuild", *paths)["changed"]
            written = examples.fill(lab, space, f"demo {cycle}")
            volumes = lab.api.list("pv")
            operator.reconcile()

            result = run(lab, "k8s_teardown", *paths, keep_data=keep_data)

            assert sorted(operator.cleaned[2 * cycle :]) == ["large", "small"]
            assert {action["action"] for action in result["actions"]} <= {
                "remove_checkpoint",
                "retain",
                "checkpoint",
                "delete",
                "reserve",
                "erase",
                "verify",
            }
            with contextlib.suppress(LabError):  # The server tidies up after a CRD in its own time.
                wait_until(lambda: left_in_etcd() == kept)
            assert left_in_etcd() == kept
            assert [lab.disks.exists(volume) for volume in volumes if "demo-db" in str(volume)] == [keep_data] * 3
            assert result["data_left"] == []
            assert not run(lab, "k8s_teardown", *paths, keep_data=keep_data)["changed"]
            expected = written if keep_data else expected


def test_control_kubectl_hangs_on_the_overlay_and_teardown_ends_it_with_the_data(lab, space, tmp_path):
    overlay = examples.database(lab, space, tmp_path)
    lab.kubectl("apply", "-k", overlay)
    lab.wait_running(space, "db", 3)
    written = examples.fill(lab, space)

    hung = lab.kubectl("delete", "-k", overlay, "--timeout=3s", check=False)

    assert hung.returncode != 0
    wait_until(lambda: not lab.pods(space), "the pods to go")
    volumes = [lab.api.get("pv", f"demo-db-{index}") for index in range(3)]
    assert [(v["status"]["phase"], "deletionTimestamp" in v["metadata"]) for v in volumes] == [("Bound", True)] * 3

    assert len(done(run(lab, "k8s_teardown", overlay), "recreate_volume")) == 3
    assert lab.api.list("pvc", space) == []
    run(lab, "k8s_rebuild", overlay)
    assert examples.contents(lab, space) == written


@pytest.mark.full
def test_the_playbooks_with_relative_paths_and_their_plans(lab, space, tmp_path):
    overlay = examples.database(lab, space, tmp_path / "my demo")
    shutil.move(tmp_path / "my demo", lab.folder / f"{space} demo")
    # Each run starts in a folder of its own beside that one.
    relative = f"../{space} demo/{overlay.relative_to(tmp_path / 'my demo')}"

    assert lab.playbook("rebuild", lifeboat_manifests=relative).succeeded().changed == 1
    written = examples.fill(lab, space)

    plan = lab.playbook("teardown", check=True, diff=True, lifeboat_manifests=relative).succeeded()
    assert lab.writes(plan) == []
    assert stages(plan.report) == ["Retain", "Checkpoint", "Workloads", "Claims", "Volumes", "Other objects"]
    for text in (
        "Workloads:",
        f"StatefulSet {space}/db",
        "Claims:",
        f"{space}/data-db-2",
        "PersistentVolume demo-db-1",
    ):
        assert text in plan.stdout

    approved = {"lifeboat_manifests": relative, "lifeboat_expect_plan": plan.report["plan_id"]}
    down = lab.playbook("teardown", **approved).succeeded()
    steps = [[(a["action"], a["name"]) for a in r.report["actions"] if a["action"] != "verify"] for r in (plan, down)]
    assert steps[0] == steps[1]

    mark, overlay = lab.mark(), lab.folder / relative.removeprefix("../")
    # The kept PVs are only handed back to the user's field manager.
    expected = ["Accounts, configuration and Services", "Volumes", "Workloads"]
    assert stages(run(lab, "k8s_rebuild", overlay, check=True)) == expected
    assert lab.writes(mark) == []
    run(lab, "k8s_rebuild", overlay, reclaim_policy="original")
    assert examples.contents(lab, space) == written
    assert lab.api.get("pv", "demo-db-0")["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
    assert lab.playbook("rebuild", lifeboat_manifests=relative).succeeded().changed == 0
