"""Stages the incident of each Molecule scenario, runs it with its idempotence step, and checks the data."""

import os

import pytest
from project import fresh_environment, output_of

from lab import examples
from lab.environment import ROOT


def molecule(lab, home, scenario, **variables):
    path = f"{lab.bin}{os.pathsep}{os.environ['PATH']}"
    env = fresh_environment(home, **lab.env, **variables, PATH=path, NO_COLOR=1, ANSIBLE_HOME=home / ".ansible")
    output = output_of("molecule", "test", "--scenario-name", scenario, cwd=ROOT, env=env)
    recaps = [recap.splitlines()[1] for recap in output.split("PLAY RECAP")[1:]]
    assert ["changed=0" in recap for recap in recaps] == [False, True], output


@pytest.mark.parametrize(
    ("scenario", "kind", "cloud"), [("gke", "gce", "gcp"), ("eks", "ebs", "aws"), ("aks", "azure-in-tree", "azure")]
)
def test_a_cloud_path(lab, space, tmp_path, scenario, kind, cloud):
    claim = lab.claim(space, "data", kind)
    lab.deployment(space, "db", claim)
    lab.api.delete("pv", claim.volume)
    if scenario == "eks":
        lab.api.delete("pvc", claim.name, space)

    molecule(lab, tmp_path, scenario, SCENARIO_NAMESPACE=space)

    for found in (lab.api.get("pv", claim.volume), lab.api.get("pvc", claim.name, space)):
        assert (found["status"]["phase"], found["metadata"].get("deletionTimestamp")) == ("Bound", None)
    assert lab.content(space, claim.name) == claim.content
    assert [snapshot.content for snapshot in lab.clouds[cloud].snapshots()] == [claim.content]


def test_unstick(lab, space, tmp_path):
    claim = lab.claim(space, "data")
    metadata = {"name": "held", "finalizers": ["example.com/gone"]}
    lab.api.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}, space)
    lab.api.patch("pv", claim.volume, {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})
    lab.api.delete("namespace", space)

    molecule(lab, tmp_path, "unstick", SCENARIO_NAMESPACE=space)

    assert lab.api.get("namespace", space) is None
    assert not lab.etcd.keys(f"configmaps/{space}/")
    assert lab.disks.read(claim.pv) == claim.content


def test_teardown_and_rebuild(lab, space, tmp_path):
    overlay = examples.database(lab, space, tmp_path)
    lab.kubectl("apply", "-k", overlay)
    lab.wait_running(space, "db", 3)
    written = examples.fill(lab, space)

    molecule(lab, tmp_path, "teardown", SCENARIO_MANIFESTS=overlay)
    assert lab.api.list("pod", space) == lab.api.list("pvc", space) == []

    molecule(lab, tmp_path, "rebuild", SCENARIO_MANIFESTS=overlay)
    assert {name: lab.pod_content(space, name.removeprefix("data-")) for name in examples.CLAIMS} == written


def test_reset(lab, space, tmp_path):
    lab.playbook("protect", lifeboat_namespaces=space, lifeboat_snapshot_name="golden").succeeded()
    lab.api.create(examples.manifest("ConfigMap", "added", space))

    molecule(lab, tmp_path, "reset", SCENARIO_NAMESPACE=space)

    assert lab.api.get("configmap", "added", space) is None
