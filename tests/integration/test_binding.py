"""Every operation creates, reserves and chooses a PV in one way, whatever a webhook or an earlier run has done."""

import time

import pytest

from in_process import call
from lab.admission import volume_webhook
from lab.examples import manifest, write
from lab.storage import claim_spec
from repairs import assert_healthy, rebind, refusal, release, succeeded

POLICY = [{"op": "add", "path": "/spec/persistentVolumeReclaimPolicy", "value": "Delete"}]
NO_CLAIM_REF = [{"op": "remove", "path": "/spec/claimRef"}]
OTHER_CLAIM = [{"op": "replace", "path": "/spec/claimRef/name", "value": "other"}]


def rewriting(lab, claim, operation, patch):
    """A webhook that patches this PVC's PV. It is shown updates too, since the lab sees by one that it is loaded."""

    def review(request):
        is_meant = request["operation"] == operation and request["name"] == claim.volume
        return patch if is_meant else None

    witness = lab.volume(f"{claim.namespace}-witness", reserved_for=(claim.namespace, "witness"))
    return volume_webhook(lab, "Mutating", ["CREATE", "UPDATE"], review, witness["metadata"]["name"], {})


def run(lab, module, path):
    return call(module, lab.kubeconfig, manifests=[str(path)])


def torn_down(lab, space, tmp_path):
    claim = lab.claim(space, "data", policy="Retain")
    path = write(tmp_path / "app.yaml", manifest("PersistentVolumeClaim", "data", space, spec=claim_spec("")))
    succeeded(run(lab, "k8s_teardown", path))
    return claim, path


def test_a_kept_pv_that_the_server_would_alter_is_not_created_again(lab, space, tmp_path):
    claim, path = torn_down(lab, space, tmp_path)
    lab.api.delete("pv", claim.volume)
    lab.api.wait_gone("pv", claim.volume)

    patch = []
    with rewriting(lab, claim, "CREATE", patch):
        for rewrite, cause in ((POLICY, "into Delete"), (NO_CLAIM_REF, "its claimRef"), (OTHER_CLAIM, "its claimRef")):
            patch[:] = rewrite
            assert cause in refusal(run(lab, "k8s_rebuild", path))
            assert (lab.api.get("pv", claim.volume), lab.api.list("pvc", space)) == (None, [])

    succeeded(run(lab, "k8s_rebuild", path))
    assert lab.content(space, "data") == claim.content


@pytest.mark.parametrize("patch", [POLICY, NO_CLAIM_REF], ids=["policy", "claimRef"])
def test_a_swapped_pv_that_the_server_alters_is_mended(lab, space, patch):
    claim = lab.claim(space, "data", policy="Retain")
    lab.api.delete("pv", claim.volume)

    with rewriting(lab, claim, "CREATE", patch):
        succeeded(rebind(lab, namespaces=space))

    assert_healthy(lab, [claim], same_uid=True)
    assert lab.api.get("pv", claim.volume)["spec"]["persistentVolumeReclaimPolicy"] == "Retain"


def test_a_reservation_that_the_server_alters_is_no_success(lab, space):
    claim = lab.claim(space, "data", policy="Retain")
    release(lab, claim)
    succeeded(call("k8s_pv_retain", lab.kubeconfig, volumes=[claim.volume]))

    with rewriting(lab, claim, "UPDATE", OTHER_CLAIM):
        assert "another claimRef" in refusal(rebind(lab, volumes=claim.volume))
    assert lab.api.list("pvc", space) == []


def test_an_earlier_teardown_does_not_choose_against_a_pv_that_came_later(lab, space, tmp_path):
    first, path = torn_down(lab, space, tmp_path)
    succeeded(run(lab, "k8s_rebuild", path))
    release(lab, first)
    time.sleep(1)  # Creation times have whole seconds.
    last = lab.claim(space, "data", volume=f"{space}-last", content="a year of orders", policy="Retain")
    release(lab, last)

    assert "Several PVs once belonged to it" in refusal(run(lab, "k8s_rebuild", path))

    succeeded(rebind(lab, volumes=last.volume))
    succeeded(run(lab, "k8s_rebuild", path))
    assert lab.content(space, "data") == "a year of orders"
