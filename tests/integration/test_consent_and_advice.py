"""Consent to erase covers what was there when it was given, and advice says what it would cost."""

import pytest
from growing import assert_grown, expanding, grow

from in_process import call
from lab.clouds.builder import cloud_claim
from lab.examples import statefulset, write
from repairs import JOURNAL, delete_claims, open_records, rebind, refusal, sends, succeeded


@pytest.fixture
def interrupted(lab, space):
    """A claim, and what diagnose says once a teardown that was to erase it has stopped at its first deletion."""
    claim = lab.claim(space, "data", volume=f"{space}-old")
    with lab.proxy() as proxy:
        proxy.answer(sends("DELETE", f"/namespaces/{space}"), 422, times=100)
        refusal(call("k8s_teardown", proxy.kubeconfig, namespaces=[space], keep_data=False))
    assert open_records(lab)
    findings = call("k8s_recovery_info", lab.kubeconfig)["findings"]
    [finding] = [found for found in findings if found["code"] == "operation_unfinished"]
    return claim, finding


def finish(lab, finding):
    return call("k8s_recovery_journal", lab.kubeconfig, operation=finding["name"], state="finished")


def test_the_advice_to_finish_an_erasing_teardown_says_that_it_erases(lab, interrupted):
    claim, finding = interrupted

    assert "eras" in finding["detail"].lower()
    succeeded(finish(lab, finding))
    assert not lab.disks.exists(claim.pv)


@pytest.mark.parametrize("made_again", ["namespace", "pvc"])
def test_finishing_an_erasing_teardown_spares_what_was_made_again_since(lab, space, interrupted, made_again):
    old, finding = interrupted
    lab.api.delete(*(("namespace", space) if made_again == "namespace" else ("pvc", old.name, space)))
    lab.api.wait_gone(*(("namespace", space) if made_again == "namespace" else ("pvc", old.name, space)))
    new = lab.claim(lab.namespace(space), "data", content="new orders")

    result = finish(lab, finding)

    assert lab.content(space, "data") == new.content
    assert space in refusal(result)


@pytest.fixture
def run_with(lab, space, tmp_path):
    """Runs a module on the manifest of a StatefulSet with a template of some size. It was built with 1Gi."""
    storage_class, path = expanding(lab), tmp_path / "app.yaml"

    def run(module, size_gib):
        write(path, statefulset(space, storage_class, 1, size_gib=size_gib))
        return call(module, lab.kubeconfig, manifests=[str(path)])

    succeeded(run("k8s_rebuild", 1))
    lab.fill(space, "data-db-0", "orders")
    return run


def test_a_grown_template_is_sent_to_grow(lab, space, run_with):
    claim = lab.bound(space, "data-db-0")
    [refused] = run_with("k8s_rebuild", 5)["refusals"]
    assert f"lifeboat.k8s.grow -e lifeboat_workloads={space}/statefulset/db -e lifeboat_size=5Gi" in refused["next"]

    succeeded(grow(lab, "5Gi", workloads=f"{space}/statefulset/db"))

    assert not succeeded(run_with("k8s_rebuild", 5))["changed"]
    assert "Put 5Gi in its claim template" in refusal(run_with("k8s_rebuild", 1))
    assert_grown(lab, [claim], 5)


def test_after_a_teardown_a_grown_template_gets_a_way_that_keeps_its_data(lab, space, run_with):
    succeeded(run_with("k8s_teardown", 5))

    said = refusal(run_with("k8s_rebuild", 5))

    assert "Rebuild with 1Gi" in said
    assert f"lifeboat.k8s.grow -e lifeboat_claims={space}/data-db-0 -e lifeboat_size=5Gi" in said
    assert "keep_data=false, which erases" in said
    succeeded(run_with("k8s_rebuild", 1))
    succeeded(grow(lab, "5Gi", claims=f"{space}/data-db-0"))
    succeeded(run_with("k8s_rebuild", 5))
    assert lab.content(space, "data-db-0") == "orders"


@pytest.mark.usefixtures("cloud_environment")
@pytest.mark.parametrize("way", ["restore", "restore with no journal and no PV", "rebuild"])
def test_the_disk_that_a_restore_leaves_behind_is_said_to_hold_newer_data(lab, space, tmp_path, way):
    gcp = lab.clouds.gcp
    staged = cloud_claim(lab, gcp, space, "data-db-0", pod=False, policy="Retain")
    succeeded(call("cloud_disk_snapshot", lab.kubeconfig, namespaces=space, snapshot_name="monday"))
    gcp.write(staged.disk, "orders of tuesday")
    if "no journal" in way:
        delete_claims(lab, [staged.claim])
        lab.api.delete("pv", staged.claim.volume)
        lab.api.wait_gone("pv", staged.claim.volume)
        for record in lab.api.list("configmap", JOURNAL):
            lab.api.delete("configmap", record["metadata"]["name"], JOURNAL)

    if way == "rebuild":
        storage_class = staged.claim.pv["spec"].get("storageClassName", "")
        manifests = [str(write(tmp_path / "app.yaml", statefulset(space, storage_class, 1)))]
        succeeded(call("k8s_teardown", lab.kubeconfig, namespaces=[space]))
        result = call("k8s_rebuild", lab.kubeconfig, manifests=manifests, namespaces=[space], snapshot_name="monday")
    else:
        result = rebind(lab, namespaces=space, from_snapshot=True, snapshot_name="monday")

    [note] = [note for note in succeeded(result)["notes"] if staged.disk.id in note]
    assert "newer" in note
    assert gcp.disk(staged.disk.id).content == "orders of tuesday"
