"""The printed steps of the findings about the guard, managers, holds, saved objects and disks that are left over."""

import pytest
from verdicts import assert_clears, diagnose, follow, found

from guarding import allow, guard
from in_process import call
from lab import applications, wait_until
from lab.adversaries import delete_owner
from lab.clouds.builder import left_behind
from lab.examples import manifest
from lab.managers import ArgoCd
from repairs import assert_disks_outlive, assert_healthy, assert_pod_sees, delete_claims, rebind, release, succeeded


def follow_only(lab, code, look, **more):
    [finding] = (each for each in look() if each["code"] == code)
    return follow(lab, finding, look, **more)


def diagnosis(lab, space, **options):
    return lambda: diagnose(lab, namespaces=space, **options)["findings"]


@pytest.mark.follows("pvc_condemned")
def test_a_pvc_that_will_be_deleted_is_kept_and_then_brought_back(lab, space):
    claim = lab.claim(space, "data")
    let_it_happen = delete_owner(lab, space, ("pvc", claim.name))
    follow(lab, found(lab, space, "pvc_condemned", "destroys the disk"))

    def wait_until_it_has_gone():
        let_it_happen()
        assert_disks_outlive(lab, [claim])

    follow(lab, found(lab, space, "pvc_condemned", "the data is safe"), first=wait_until_it_has_gone)
    assert_healthy(lab, [claim])


@pytest.mark.follows("hold_left")
def test_a_hold_that_a_killed_run_left(lab, space):
    lab.claim(space, "data", claim_extra={"metadata": {"finalizers": ["lifeboat.k8s/hold"]}})
    follow(lab, found(lab, space, "hold_left"))
    assert_clears(lab, space)


@pytest.mark.follows("pv_superseded")
def test_a_pv_whose_pvc_was_made_again(lab, space):
    release(lab, old := lab.claim(space, "data", policy="Retain"))
    lab.deployment(space, "db", lab.dynamic_claim(space, "data"))
    follow(lab, found(lab, space, "pv_superseded"))
    assert_pod_sees(lab, space, "db", [old.content])


@pytest.mark.follows("guard_too_late", "guard_exempt")
def test_the_gaps_that_guard_reports(lab, space):
    lab.pod(space, "web", late := lab.claim(space, "late"))
    delete_claims(lab, [late])
    allow(lab, "pvc", lab.claim(space, "exempt").name, space)

    def gaps():
        return guard(lab, space)["findings"]

    for code in ("guard_too_late", "guard_exempt"):
        follow_only(lab, code, gaps)
    assert gaps() == []


@pytest.mark.follows("unguarded", "deletion_guarded")
def test_a_rescued_pvc_is_guarded_and_then_let_go(lab, space):
    lab.api.delete("pv", lab.claim(space, "data").volume)
    succeeded(rebind(lab, namespaces=space))
    follow_only(lab, "unguarded", diagnosis(lab, space))
    denial = lab.kubectl("delete", "pvc", "data", "-n", space, check=False).stderr
    event = {"involvedObject": {"kind": "Application", "namespace": space, "name": "shop"}, "message": denial}
    lab.api.create(manifest("Event", "shop.1", space, type="Warning", **event))
    follow_only(lab, "deletion_guarded", diagnosis(lab, space))


@pytest.mark.follows("manager_paused")
def test_a_manager_that_was_left_paused(lab, space):
    claim = lab.claim(space, "data")
    with ArgoCd(lab, space) as argo_cd:
        argo_cd.application("shop", [lab.deployment(space, "web", claim)])
        succeeded(rebind(lab, claims=claim.ref, to_claim=f"{space}/moved", allow_downtime=True, pause_managers=True))
    follow_only(lab, "manager_paused", diagnosis(lab, space))


@pytest.mark.follows("made_since")
def test_an_object_that_was_made_again_since_it_was_saved(lab, space):
    lab.claim(space, "data")
    lab.api.create(manifest("Secret", "db", space, data={"password": applications.encoded("older")}))
    [saved] = succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=space, save_objects=True))["checkpoints"]
    lab.api.delete("namespace", space)
    lab.api.wait_gone("namespace", space)
    lab.api.create(manifest("Secret", "db", lab.namespace(space), data={"password": applications.encoded("newer")}))

    def bring_back():
        options = {"recreate_namespace": True, "snapshot_name": saved["id"], "cloud": False}
        return succeeded(rebind(lab, namespaces=space, **options))["findings"]

    follow_only(lab, "made_since", bring_back, first=lambda: lab.api.delete("secret", "db", space))
    assert applications.password_of(lab, space) == "older"


@pytest.mark.follows("disk_without_pv")
@pytest.mark.usefixtures("cloud_environment")
def test_a_disk_that_no_pv_names(lab, space, monkeypatch):
    aws = lab.clouds.aws
    monkeypatch.setattr(aws, "cluster_name", "here")
    lab.dynamic_claim(space, "live", lab.storage_class("ebs"))
    aws.age_disk(left_behind(aws, space, "forgotten", cluster="here"), 86400)
    follow_only(lab, "disk_without_pv", diagnosis(lab, space, cloud=True))
    wait_until(lambda: lab.content(space, "forgotten"), "the PVC to have its disk")
