"""What diagnose says of the guard."""

import uuid

import pytest

from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.verdict.checks import guard as check
from guarding import allow, guard, is_held
from in_process import call
from lab import wait_until
from lab.adversaries import LabelOperator
from repairs import rebind, sends, succeeded


def found(lab, code, **selection):
    result = succeeded(call("k8s_recovery_info", lab.kubeconfig, cloud=False, **selection))
    return [finding for finding in result["findings"] if finding["code"] == code]


def test_the_guard_is_advised_after_a_rescue(lab, space):
    claim = lab.claim(space, "data")
    lab.pod(space, "db", claim)
    assert found(lab, "unguarded", namespaces=[space]) == []
    lab.api.delete("pv", claim.volume)
    succeeded(rebind(lab, namespaces=[space]))

    [advice] = found(lab, "unguarded", claims=[claim.ref])
    assert advice["next"].startswith(f"ansible-playbook lifeboat.k8s.guard -e lifeboat_namespaces={space}")
    succeeded(guard(lab, space))
    assert found(lab, "unguarded", namespaces=[space]) == []


def delete_volume(lab, claim):
    lab.api.delete("pv", claim.volume)
    return sends("POST", "/persistentvolumes")


def spoil_claim_ref(lab, claim):
    lab.api.patch("pv", claim.volume, {"spec": {"claimRef": {"uid": "of-an-earlier-pvc"}}})
    touch(lab, claim, "Lost")
    return lambda request: sends("PATCH", "/persistentvolumes/")(request) and claim.uid in str(request.body)


def touch(lab, claim, phase):
    def is_there():
        note = {"lab.example/look": uuid.uuid4().hex}
        touched = lab.api.patch("pvc", claim.name, {"metadata": {"annotations": note}}, claim.namespace)
        return touched["status"]["phase"] == phase

    wait_until(is_there, f"the PVC to be {phase}")


@pytest.mark.parametrize("damage", [delete_volume, spoil_claim_ref])
def test_the_guard_is_advised_though_the_binder_needed_no_nudge(lab, space, damage):
    claim = lab.claim(space, "data", policy="Retain")
    mends = damage(lab, claim)

    def let_the_binder_finish(*_):
        lab.api.wait_for("pv", claim.volume, until="Bound")
        touch(lab, claim, "Bound")

    with lab.proxy() as proxy:
        rule = proxy.on(mends, after=let_the_binder_finish, times=1)
        succeeded(rebind(lab, proxy.kubeconfig, namespaces=[space]))
    assert rule.hits == 1
    assert len(found(lab, "unguarded", namespaces=[space])) == 1


def test_a_nudge_alone_is_no_rescue(lab, space):
    lab.claim(space, "data", claim_extra={"metadata": {"annotations": {"lifeboat.k8s/rebound-at": "2027-01-01"}}})
    assert found(lab, "unguarded", namespaces=[space]) == []


def test_an_operator_that_waits_for_the_guard_is_recognised(lab, space, monkeypatch):
    claim, bystander = lab.claim(space, "data"), lab.claim(space, "other")
    succeeded(guard(lab, space))
    with LabelOperator(lab, space) as operator:
        database = operator.adopt("pg", [claim], finalizer=True)
        lab.api.request("DELETE", lab.api._path_of(database, "pg", space))
        monkeypatch.setattr(check, "_OPERATOR_SECONDS", -5)

        [finding] = found(lab, "deletion_guarded", namespaces=[space])
        assert (finding["kind"], finding["data"]["held"]) == ("Database", [claim.ref])
        assert lab.content(space, "data") == claim.content
        lab.kubectl(*finding["next"].split("`")[1].split()[1:])
        lab.api.wait_gone("pvc", "data", space)
        wait_until(lambda: not found(lab, "deletion_guarded", namespaces=[space]), "the finding to go")
    assert is_held(lab, "pvc", bystander.name, space)


def test_a_denial_that_a_controller_reports_is_recognised(lab, space):
    lab.claim(space, "data")
    succeeded(guard(lab, space))
    home, denial = lab.namespace(), lab.kubectl("delete", "pvc", "data", "-n", space, check=False).stderr
    about = {"kind": "Application", "namespace": home, "name": "shop"}
    event = {"involvedObject": about, "type": "Warning", "message": f"Sync failed: {denial}"}
    lab.api.create({"apiVersion": "v1", "kind": "Event", "metadata": {"name": "shop.1"}, **event}, home)

    [finding] = found(lab, "deletion_guarded", namespaces=[space])
    assert finding["name"] == "data"
    assert "for Application shop" in finding["detail"]
    assert found(lab, "deletion_guarded", namespaces=[home]) == []
    allow(lab, "pvc", "data", space)
    assert found(lab, "deletion_guarded", namespaces=[space]) == []
