"""Teardowns and rebuilds while earlier deletions take their course."""

import pytest

from in_process import call, done
from lab.examples import manifest, write
from lab.storage import claim_spec
from repairs import (
    delete_both,
    delete_claims,
    let_go,
    open_records,
    rebind,
    refusal,
    release,
    succeeded,
    takes_the_lease,
)

BOTH = pytest.mark.parametrize("module", ["k8s_teardown", "k8s_rebuild"])


def app(lab, space, tmp_path):
    """A claim in use, and the manifests of it and its Deployment."""
    claim = lab.dynamic_claim(space, "data")
    lab.deployment(space, "data", claim)
    live = manifest("Deployment", "data", space, "apps/v1", spec=lab.api.get("deployment", "data", space)["spec"])
    return claim, write(tmp_path / "app.yaml", as_written(claim), live)


def as_written(claim):
    spec = claim_spec(claim.pv["spec"].get("storageClassName", ""))
    return manifest("PersistentVolumeClaim", claim.name, claim.namespace, spec=spec)


def run(lab, module, path, kubeconfig=None, **options):
    consent = {"allow_downtime": True} if module == "k8s_rebuild" else {}
    return call(module, kubeconfig or lab.kubeconfig, manifests=[str(path)], timeout=120, **consent, **options)


def run_while(lab, module, path, happening, **options):
    with lab.proxy() as proxy:
        rule = proxy.on(takes_the_lease, before=lambda request: happening())
        result = run(lab, module, path, proxy.kubeconfig, **options)
    assert rule.hits == 1, result["msg"]
    return result


@BOTH
def test_a_volume_that_goes_while_the_lease_is_taken_is_not_replaced_by_an_empty_one(lab, space, tmp_path, module):
    claim, path = app(lab, space, tmp_path)
    delete_both(lab, claim)

    succeeded(run_while(lab, module, path, lambda: let_go(lab, claim)))

    succeeded(run(lab, "k8s_rebuild", path))
    assert lab.content(space, "data") == claim.content
    assert open_records(lab) == []


@BOTH
def test_a_volume_of_an_earlier_claim_does_not_take_the_place_of_one_that_goes(lab, space, tmp_path, module):
    earlier = lab.dynamic_claim(space, "data", lab.storage_class(policy="Retain"), content="stale")
    release(lab, earlier)
    claim, path = app(lab, space, tmp_path)
    delete_both(lab, claim)

    succeeded(run_while(lab, module, path, lambda: let_go(lab, claim)))

    succeeded(run(lab, "k8s_rebuild", path))
    assert lab.content(space, "data") == claim.content
    assert lab.api.get("pv", earlier.volume)["status"]["phase"] == "Released"


def test_a_volume_that_goes_because_its_disk_was_erased_is_not_created_again(lab, space, tmp_path):
    claim = lab.claim(space, "data", extra={"metadata": {"finalizers": ["lab.example/hold"]}})
    delete_claims(lab, [claim])
    lab.wait_disk_gone(claim.pv)
    lab.api.wait_for("pv", claim.volume, until=lambda volume: "deletionTimestamp" in volume["metadata"])
    lab.api.create(as_written(claim))

    def let_it_go():
        lab.api.patch("pv", claim.volume, {"metadata": {"finalizers": None}})
        lab.volume(f"{space}-fresh")

    result = run_while(lab, "k8s_rebuild", write(tmp_path / "app.yaml", as_written(claim)), let_it_go)

    assert lab.api.get("pv", claim.volume) is None
    assert "Retain may have come too late" in str(result["notes"])


def test_a_rebuild_starts_no_pvc_empty_whose_pv_has_gone_since_a_run_made_it_safe(lab, space, tmp_path):
    claim, path = app(lab, space, tmp_path)
    delete_both(lab, claim)

    assert "approved" in refusal(run_while(lab, "k8s_teardown", path, lambda: let_go(lab, claim), expect_plan="other"))

    assert f"recover -e lifeboat_volumes={claim.volume}" in refusal(run(lab, "k8s_rebuild", path))
    succeeded(rebind(lab, volumes=claim.volume))
    succeeded(run(lab, "k8s_rebuild", path))
    assert lab.content(space, "data") == claim.content


def test_listed_volumes_that_name_no_claim_each_go_back_to_their_own(lab, space, tmp_path):
    # Left to itself, the binder would give the first claim the smaller volume.
    claims = [lab.claim(space, "a", "nfs", size_gib=2), lab.claim(space, "b", "nfs")]
    objects = []
    for claim in claims:
        lab.pod(space, claim.name, claim)
        delete_both(lab, claim)
        spec = {key: value for key, value in claim.pv["spec"].items() if key != "claimRef"}
        objects += [manifest("PersistentVolume", claim.volume, spec=spec), as_written(claim)]
    path = write(tmp_path / "app.yaml", *objects)

    result = succeeded(run_while(lab, "k8s_rebuild", path, lambda: [let_go(lab, claim) for claim in claims]))

    assert sorted(done(result, "recreate_volume")) == sorted(claim.volume for claim in claims)
    assert [lab.content(space, claim.name) for claim in claims] == [claim.content for claim in claims]


@BOTH
def test_a_claim_that_starts_afresh_while_the_lease_is_taken_is_refused(lab, space, tmp_path, module):
    claim, path = app(lab, space, tmp_path)
    delete_both(lab, claim)

    def start_afresh():
        let_go(lab, claim)
        lab.dynamic_claim(space, "data", claim.pv["spec"]["storageClassName"], content="empty")

    result = run_while(lab, module, path, start_afresh)

    assert f"lifeboat_volumes={claim.volume} -e lifeboat_to_claim={claim.ref}-rescued" in refusal(result)
    assert (done(result, "apply"), done(result, "delete")) == ([], [])
    succeeded(call("pv_rebind", lab.kubeconfig, volumes=claim.volume, to_claim=f"{claim.ref}-rescued"))
    assert lab.content(space, "data-rescued") == claim.content


@BOTH
def test_the_volume_of_an_unlisted_claim_that_goes_while_the_lease_is_taken_is_reserved(lab, space, tmp_path, module):
    claim = lab.dynamic_claim(space, "data")
    lab.pod(space, "data", claim)
    path = write(tmp_path / "app.yaml", manifest("Namespace", space))
    delete_claims(lab, [claim])

    def end_its_pod():
        lab.api.delete("pod", "data", space)
        lab.api.wait_for("pv", claim.volume, until="Available")

    succeeded(run_while(lab, module, path, end_its_pod, **{"force": True} if module == "k8s_teardown" else {}))

    succeeded(run(lab, "k8s_rebuild", path))
    if lab.api.get("pvc", "data", space) is None:
        lab.api.create(as_written(claim))
    assert lab.bound(space, "data").content == claim.content


def test_a_released_volume_that_goes_while_the_lease_is_taken_is_kept(lab, space, tmp_path):
    claim = lab.claim(space, "data", policy="Retain", extra={"metadata": {"finalizers": ["lab.example/hold"]}})
    path = write(tmp_path / "app.yaml", as_written(claim))
    delete_both(lab, claim)
    lab.api.wait_for("pv", claim.volume, until="Released")

    def let_it_go():
        lab.api.patch("pv", claim.volume, {"metadata": {"finalizers": None}})

    succeeded(run_while(lab, "k8s_teardown", path, let_it_go))

    succeeded(run(lab, "k8s_rebuild", path))
    assert lab.content(space, "data") == claim.content
