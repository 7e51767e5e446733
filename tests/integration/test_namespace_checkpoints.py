"""A deleted namespace comes back from one checkpoint of its own, as often as it is deleted, and only once each time."""

import time

import pytest
from role_links import run_chain

from in_process import call
from lab import applications
from lab.applications import encoded, password_of
from lab.examples import manifest
from lab.incidents._deletions import held, install, resource
from repairs import JOURNAL, assert_pod_sees, open_records, rebind, refusal, succeeded

pytestmark = pytest.mark.core(order=7)


def bring_back(lab, space, **options):
    return rebind(lab, namespaces=[space], recreate_namespace=True, cloud=False, **options)


def protect(lab, space):
    return succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=[space], save_objects=True))


def delete(lab, space):
    lab.api.delete("namespace", space)
    lab.api.wait_gone("namespace", space)


def delete_and_save(lab, space):
    """The save is made before the controller has touched anything."""
    with lab.paused("controller-manager"):
        lab.api.delete("namespace", space)
        result = rebind(lab, namespaces=[space], cloud=False)
    lab.api.wait_gone("namespace", space)
    return result


def add(lab, space, *names):
    for name in names:
        lab.api.create(manifest("ConfigMap", name, space))


def settings(lab, space):
    return {each["metadata"]["name"] for each in lab.api.list("configmap", space)} - {"kube-root-ca.crt"}


def set_password(lab, space, password):
    lab.api.apply(manifest("Secret", "db", space, data={"password": encoded(password)}), manager="kubectl")


def prune_journal(lab):
    for record in lab.api.list("configmap", JOURNAL, labelSelector="lifeboat.k8s/state"):
        lab.api.delete("configmap", record["metadata"]["name"], JOURNAL)


def test_a_checkpoint_is_not_spent_and_a_later_run_brings_back_nothing_that_was_deleted_since(lab, space):
    [claim], password = applications.install(lab, space)
    protect(lab, space)
    delete(lab, space)
    succeeded(bring_back(lab, space))
    delete(lab, space)

    result = succeeded(bring_back(lab, space))

    assert password_of(lab, space) == password
    assert_pod_sees(lab, space, "db", [claim.content])
    [read] = result["checkpoints"]
    assert f"comes back from checkpoint {read['id']}, written by protect" in " ".join(result["notes"])

    lab.api.delete("configmap", "db", space)
    prune_journal(lab)
    assert not succeeded(bring_back(lab, space))["changed"]
    assert settings(lab, space) == set()

    assert succeeded(bring_back(lab, space, snapshot_name=read["id"]))["changed"]
    assert settings(lab, space) == {"db"}
    assert not succeeded(bring_back(lab, space, snapshot_name=read["id"]))["changed"]
    assert "It has no checkpoint called 'friday'" in refusal(bring_back(lab, space, snapshot_name="friday"))


@pytest.mark.parametrize("is_second_saved", [True, False], ids=["saved", "never saved"])
def test_nothing_of_an_earlier_namespace_of_that_name_comes_back(lab, space, is_second_saved):
    lab.claim(space, "scratch")
    add(lab, space, "reset-the-data")
    set_password(lab, space, "of the first")
    protect(lab, space)
    delete(lab, space)
    lab.namespace(space)
    real = lab.claim(space, "data", policy="Retain")
    add(lab, space, "real")
    (delete_and_save if is_second_saved else delete)(lab, space)

    result = succeeded(run_chain("pv_rebind", lab.kubeconfig, namespaces=space, recreate_namespace=True, cloud=False))

    assert (settings(lab, space), password_of(lab, space)) == ({"real"} if is_second_saved else set(), None)
    assert [each["metadata"]["name"] for each in lab.api.list("pvc", space)] == ["data"]
    assert lab.content(space, "data") == real.content
    assert "were of another namespace of that name" in " ".join(result["notes"])
    assert not succeeded(bring_back(lab, space))["changed"]


def test_a_live_namespace_gets_nothing_of_an_earlier_one_whose_disk_it_does_not_take(lab, space):
    lab.claim(space, "data")
    add(lab, space, "reset-the-data")
    protect(lab, space)
    delete(lab, space)
    lab.claim(lab.namespace(space), "data", volume=f"{space}-real")

    said = refusal(bring_back(lab, space))

    assert settings(lab, space) == set()
    assert "lifeboat_allow_replace" in said


def test_what_was_deleted_on_purpose_stays_away_where_the_save_of_the_deletion_is_whole(lab, space):
    claim = lab.claim(space, "data")
    lab.pod(space, "client")  # While it is there, the deletion takes nothing else, however slow this machine is.
    add(lab, space, "kept", "dropped")
    protect(lab, space)
    lab.api.delete("configmap", "dropped", space)
    delete_and_save(lab, space)

    result = succeeded(bring_back(lab, space))

    assert settings(lab, space) == {"kept"}
    assert [each["volume"] for each in result["checkpoints"][0]["claims"]] == [claim.volume]


def test_a_late_save_gets_what_the_deletion_took_from_the_previous_checkpoint_and_says_so(lab, space):
    claim = lab.claim(space, "data")
    set_password(lab, space, "right")
    add(lab, space, "taken")
    protect(lab, space)
    held(lab, space, "slow")
    lab.api.delete("namespace", space)
    lab.api.wait_for("namespace", space, until=lambda obj: obj["status"].get("conditions"))
    lab.api.wait_gone("pvc", "data", space)

    assert protect(lab, space)["changed"]
    assert not protect(lab, space)["changed"]
    lab.api.patch("configmap", "slow", {"metadata": {"finalizers": None}}, space)
    lab.api.wait_gone("namespace", space)
    result = succeeded(bring_back(lab, space))

    assert (settings(lab, space), password_of(lab, space)) == ({"taken", "slow"}, "right")
    assert lab.content(space, "data") == claim.content
    assert "The deletion may have taken objects before it was written. It has 3 objects" in " ".join(result["notes"])


def test_a_namespace_that_gitops_made_again_is_filled_once(lab, space):
    claim = lab.claim(space, "data")
    add(lab, space, "settings")
    protect(lab, space)
    delete(lab, space)
    time.sleep(1)  # Creation times have whole seconds.
    lab.namespace(space)
    succeeded(bring_back(lab, space))
    assert (settings(lab, space), lab.content(space, "data")) == ({"settings"}, claim.content)
    lab.api.delete("configmap", "settings", space)

    name = "lifeboat.k8s/recreated-from"
    former = lab.api.get("namespace", space)["metadata"]["annotations"][name]
    lab.api.patch("namespace", space, {"metadata": {"annotations": {name: None}}})
    assert not succeeded(bring_back(lab, space))["changed"]
    lab.api.patch("namespace", space, {"metadata": {"annotations": {name: former}}})
    prune_journal(lab)
    assert not succeeded(bring_back(lab, space))["changed"]
    assert settings(lab, space) == set()


def test_a_recovery_that_could_not_finish_later_adds_only_what_it_owes(lab, space):
    crd = install(lab)
    resource(lab, crd, space, finalizers=())
    add(lab, space, "dropped")
    protect(lab, space)
    delete(lab, space)
    lab.api.delete("crd", crd.name)
    lab.api.wait_gone("crd", crd.name)
    assert "no longer serves its type" in refusal(bring_back(lab, space))
    lab.api.delete("configmap", "dropped", space)
    install(lab, crd)

    succeeded(bring_back(lab, space))

    assert (settings(lab, space), len(lab.api.list(crd.name, space)), open_records(lab)) == (set(), 1, [])


def test_plain_recover_of_a_namespace_that_has_gone_prints_the_way_back(lab, space):
    stateless = lab.namespace()
    lab.claim(space, "data")
    for each in (space, stateless):
        protect(lab, each)
        lab.api.delete("namespace", each)
    for each in (space, stateless):
        lab.api.wait_gone("namespace", each)
        result = rebind(lab, namespaces=[each], cloud=False)
        assert f"-e lifeboat_namespaces={each} -e lifeboat_recreate_namespace=true" in refusal(result), result["notes"]


def test_a_pvc_that_a_refused_recover_saw_terminating_comes_back_after_its_pod_has_restarted(lab, space):
    [claim], _ = applications.install(lab, space, static=True)
    lab.api.delete("pvc", claim.name, space)
    succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=[space]))
    refusal(rebind(lab, namespaces=[space], cloud=False))
    lab.api.patch("statefulset", "db", {"spec": {"replicas": 0}}, space)
    lab.api.wait_gone("pvc", claim.name, space)

    succeeded(rebind(lab, namespaces=[space], cloud=False))

    assert lab.content(space, claim.name) == claim.content
