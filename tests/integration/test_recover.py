"""The repairs of `recover`, through ansible-playbook."""

import threading

import pytest

from lab.storage import claim_spec
from repairs import (
    assert_healthy,
    assert_pod_sees,
    check_run_and_repeat,
    creates_a_volume,
    delete_claims,
    delete_volumes,
    lose_volume,
    open_records,
    policy,
    release,
)

pytestmark = pytest.mark.core(order=2)


def bystander(lab):
    """In the same trouble as the targets, but not selected."""
    other = lab.namespace()
    claim = lab.claim(other, "data")
    lab.pod(other, "user", claim)
    delete_volumes(lab, [claim])
    return claim


def test_terminating_volumes_of_every_kind_are_swapped_under_their_pods(lab, space):
    extra = {"metadata": {"labels": {"tier": "gold"}, "annotations": {"note": "{{ 6 * 7 }} <b>"}}}
    kinds = ("csi", "hostpath", "nfs", "local", "ebs-in-tree")
    claims = [lab.claim(space, kind, kind, cloud=False, extra=extra) for kind in kinds]
    for claim in claims:
        lab.pod(space, claim.name, claim)
    healthy = lab.claim(space, "healthy")

    def own_attachments():
        every = lab.api.list("volumeattachment")
        return {a["metadata"]["uid"] for a in every if space in a["spec"]["source"]["persistentVolumeName"]}

    pods, attachments = lab.pod_uids(space), own_attachments()
    assert len(attachments) == 2
    attached = lab.api.get("pv", claims[0].volume)["metadata"]["finalizers"]
    delete_volumes(lab, claims)

    run = check_run_and_repeat(
        lab, "recover", [healthy, bystander(lab)], lifeboat_namespaces=space, lifeboat_cloud=False
    )

    assert_healthy(lab, claims, same_uid=True)
    assert lab.pod_uids(space) == pods
    assert own_attachments() == attachments
    first = lab.writes(run)[: len(claims)]
    assert {write.name for write in first} == {claim.volume for claim in claims}
    assert all(write.body["spec"] == {"persistentVolumeReclaimPolicy": "Retain"} for write in first)
    for claim in claims:
        volume = lab.api.get("pv", claim.volume)
        assert volume["metadata"]["labels"] == claim.pv["metadata"]["labels"]
        assert volume["metadata"]["annotations"].items() >= claim.pv["metadata"]["annotations"].items()
        ignored = {"claimRef": None, "persistentVolumeReclaimPolicy": None}
        assert volume["spec"] | ignored == claim.pv["spec"] | ignored
        assert policy(lab, claim) == "Retain"
    attacher = next(name for name in attached if name.startswith("external-attacher/"))
    assert attacher in lab.api.get("pv", claims[0].volume)["metadata"]["finalizers"]


def test_terminating_claims_are_recreated_and_every_kind_of_user_is_resumed(lab, space):
    database = lab.statefulset(space, "db", when_scaled="Delete", when_deleted="Delete")
    names = ("web", "agent", "batch", "nightly", "bare", "done")
    own = {name: lab.claim(space, name, claim_extra={"metadata": {"labels": {"keep": name}}}) for name in names}
    lab.deployment(space, "web", own["web"], replicas=2)
    lab.daemonset(space, "agent", own["agent"])
    lab.job(space, "batch", own["batch"])
    lab.cronjob(space, "nightly", own["nightly"], active=True)
    lab.pod(space, "bare", own["bare"])
    lab.pod(space, "done", own["done"], exit_code=0)
    workloads = [("sts", "db"), ("deploy", "web"), ("ds", "agent"), ("job", "batch"), ("cronjob", "nightly")]
    workloads += [("job", "nightly-1")]
    specs = [lab.api.get(kind, name, space)["spec"] for kind, name in workloads]
    claims = [*database, *own.values()]
    delete_claims(lab, claims)
    delete_volumes(lab, [database[0], own["web"]])

    check_run_and_repeat(lab, "recover", [bystander(lab)], lifeboat_namespaces=space, lifeboat_allow_downtime="yes")

    assert_healthy(lab, claims, same_uid=False)
    assert [lab.api.get(kind, name, space)["spec"] for kind, name in workloads] == specs
    assert_pod_sees(lab, space, "db", [claim.content for claim in database])
    assert_pod_sees(lab, space, "web", [own["web"].content] * 2)
    for name in ("agent", "batch", "nightly", "bare"):
        assert_pod_sees(lab, space, name, [own[name].content])
        assert lab.api.get("pvc", name, space)["metadata"]["labels"] == {"keep": name}
    assert lab.api.get("pod", "done", space) is None
    assert lab.api.get("pvc", "data-db-0", space)["metadata"]["ownerReferences"][0]["kind"] == "StatefulSet"


def test_released_volumes_and_lost_claims_are_bound_again(lab, space):
    waiting, named, ignored, unlinked = (lab.claim(space, name, policy="Retain") for name in ("a", "b", "c", "d"))
    vanished = lab.claim(space, "e")
    lab.playbook("protect", lifeboat_namespaces=space).succeeded()
    for claim in (waiting, named, ignored):
        release(lab, claim)
    manifest = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "a"}, "spec": claim_spec("")}
    lab.api.create(manifest, space)
    lose_volume(lab, vanished)
    lab.api.patch("pv", unlinked.volume, {"spec": {"claimRef": {"uid": "00000000-0000-0000-0000-000000000000"}}})
    lab.api.patch("pvc", "d", {"metadata": {"annotations": {"lab.example/look": "now"}}}, space)
    lab.api.wait_for("pvc", "d", space, "Lost")

    run = check_run_and_repeat(
        lab, "recover", [bystander(lab)], lifeboat_namespaces=space, lifeboat_claims=f" {named.ref}\r\n"
    )

    assert_healthy(lab, [waiting, named], same_uid=False)
    assert_healthy(lab, [vanished, unlinked], same_uid=True)
    assert lab.api.get("pv", ignored.volume)["spec"]["claimRef"]["name"] == f"c:released:{ignored.uid}"
    assert [(found["code"], found["name"]) for found in run.report["findings"]] == [("pv_released", ignored.volume)]
    edits = [write.body for write in lab.writes(run) if write.resource == "persistentvolumes"]
    assert all(edit.get("spec", {}).get("claimRef", {}) is not None for edit in edits), "a volume was set free"


def test_a_run_killed_while_a_volume_is_absent_is_finished_by_the_next(lab, space):
    claims = lab.statefulset(space, "db")
    pods = lab.pod_uids(space)
    delete_volumes(lab, claims)
    killed = threading.Event()

    with lab.proxy() as proxy:
        proxy.kill_before(creates_a_volume, lambda: (run.kill(), killed.set()))
        run = lab.start_playbook("recover", env=proxy.env, lifeboat_namespaces=space)
        assert killed.wait(120)
        run.wait()
    assert any(lab.api.get("pv", claim.volume) is None for claim in claims)

    lab.playbook("recover", lifeboat_namespaces=space).succeeded()  # Each run has a new, empty home folder.

    assert_healthy(lab, claims, same_uid=True)
    assert lab.pod_uids(space) == pods
    assert open_records(lab) == []


@pytest.mark.full
def test_fifty_volumes_take_as_many_tasks_as_one(lab, space):
    claims = lab.claims(space, 51, "nfs")
    delete_volumes(lab, claims[:1])
    one = lab.playbook("recover", lifeboat_namespaces=space).succeeded()
    delete_volumes(lab, claims[1:])
    fifty = lab.playbook("recover", lifeboat_namespaces=space).succeeded()

    assert_healthy(lab, claims, same_uid=True)
    assert 0 < fifty.stdout.count("\nTASK [") == one.stdout.count("\nTASK [")


def test_without_consent_a_claim_is_refused_but_its_volume_is_made_safe(lab, space):
    claims = lab.statefulset(space, "db", replicas=1)
    pods = lab.pod_uids(space)
    delete_claims(lab, claims)
    delete_volumes(lab, claims)

    run = lab.playbook("recover", lifeboat_namespaces=space)

    assert run.rc != 0
    assert "lifeboat_allow_downtime=true" in run.report["refusals"][0]["next"]
    assert "Traceback" not in run.stdout
    assert lab.pod_uids(space) == pods
    assert policy(lab, claims[0]) == "Retain"
    assert "deletionTimestamp" not in lab.api.get("pv", claims[0].volume)["metadata"]
