"""A read that is denied or fails is never taken for an empty answer."""

import pytest

from in_process import call
from lab import wait_until
from lab.adversaries import LabelOperator
from lab.clouds.builder import add_nodes, cloud_claim
from lab.managers.gitops import Flux
from repairs import assert_disks_outlive, open_records, policy, rebind, refusal, release, succeeded

pytestmark = pytest.mark.usefixtures("cloud_environment")


def reads(ending):
    return lambda request: request.method == "GET" and request.path.endswith(ending)


@pytest.mark.parametrize("status", [403, 500])
def test_a_resource_whose_spec_cannot_be_read_may_name_any_namespace(lab, space, status):
    claim = lab.claim(space, "data")
    with LabelOperator(lab, space, None, home=lab.namespace()) as operator, lab.proxy() as proxy:
        operator.suspended = True
        operator.adopt("pg", [claim], finalizer=True, label="7f3a9c", spec={"destination": {"namespace": space}})
        lab.api.delete("crd", operator.crd.name)
        wait_until(lambda: not operator.is_idle, "the resource to be Terminating")
        proxy.answer(reads("/pg"), status, times=None)

        call("crd_force_delete", proxy.kubeconfig, crds=[operator.crd.name], grace_seconds=0, timeout=5)

        assert policy(lab, claim) == "Retain"
        lab.api.delete("pvc", claim.name, space)
        assert_disks_outlive(lab, [claim])


def test_a_pv_keeps_its_disk_if_its_kustomization_may_force_it_back(lab, space):
    gcp = lab.clouds.gcp
    add_nodes(lab, gcp)
    claim = cloud_claim(lab, gcp, space, "db", zone=gcp.zones[0]).claim
    Flux(lab, space).kustomization("storage", [claim.pv], force=True)
    options = {"namespaces": space, "to_zone": gcp.zones[1], "allow_downtime": True, "allow_managed": True}
    with lab.proxy() as proxy:
        proxy.answer(lambda request: "/kustomizations" in request.path, 403, times=None)
        result = rebind(lab, proxy.kubeconfig, **options)

    assert lab.api.get("pv", claim.volume)["spec"]["csi"] == claim.pv["spec"]["csi"]
    assert "rbac/repair.yml" in refusal(result)


def test_a_move_is_not_finished_while_the_former_disks_cannot_be_looked_up(lab, space):
    lab.clouds.aws.rate_limits = False
    storage_class = lab.storage_class("ebs", policy="Retain")
    release(lab, lab.dynamic_claim(space, "db", storage_class, content="former"))
    lab.dynamic_claim(space, "new", storage_class, content="present")
    options = {"claims": f"{space}/new", "to_claim": f"{space}/db", "snapshot": False, "timeout": 20}
    with lab.proxy() as proxy:
        deny = lambda _: proxy.answer(reads("/persistentvolumes"), 403, times=None)  # noqa: E731
        proxy.on(lambda r: r.method == "DELETE" and r.path.endswith("/persistentvolumeclaims/new"), after=deny)
        first = rebind(lab, proxy.kubeconfig, **options)
    assert [action["status"] for action in first["actions"] if action["action"] == "mark_disk"] == ["failed"]
    succeeded(rebind(lab, **options))
    assert open_records(lab) == []
