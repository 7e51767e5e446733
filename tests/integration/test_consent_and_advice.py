"""Consent to erase covers what was there when it was given, and advice says what it would cost."""

import pytest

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
def grown(lab, space, tmp_path):
    """Runs a module on the manifest of a StatefulSet whose template has grown from 1Gi to 5Gi."""
    storage_class, path = lab.storage_class(), tmp_path / "app.yaml"

    def run(module):
        return call(module, lab.kubeconfig, manifests=[str(path)])

    write(path, statefulset(space, storage_class, 1))
    succeeded(run("k8s_rebuild"))
    lab.fill(space, "data-db-0", "orders")
    write(path, statefulset(space, storage_class, 1, size_gib=5))
    return run


def test_a_grown_template_is_not_sent_to_a_teardown_that_no_rebuild_can_follow(lab, space, grown):
    [refused] = grown("k8s_rebuild")["refusals"]

    if "teardown" in refused["next"]:
        succeeded(grown("k8s_teardown"))
        succeeded(grown("k8s_rebuild"))
    else:
        assert "grow" in refused["next"] or "1Gi" in refused["next"]
    assert lab.content(space, "data-db-0") == "orders"


def test_after_a_teardown_a_grown_template_gets_a_way_that_keeps_its_data(lab, space, grown):
    succeeded(grown("k8s_teardown"))

    result = grown("k8s_rebuild")

    if result["succeeded"]:
        assert lab.content(space, "data-db-0") == "orders"
    else:
        assert "1Gi" in result["msg"]
        assert "keep_data=false" not in result["msg"] or "eras" in result["msg"].lower()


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
