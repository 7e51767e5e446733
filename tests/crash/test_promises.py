"""The collection's promises, as invariants over generated incidents. A seed names an incident for good."""

import os
import random
from dataclasses import dataclass

import pytest

from crash.scenarios.catalogue import rebind
from crash.scene import Command, Scene
from crash.state import objects_of
from lab import wait_until
from lab.storage import Claim, claim_spec
from repairs import assert_healthy, assert_pod_sees, delete_claims, delete_volumes, lose_volume, policy, release

pytestmark = pytest.mark.core(order=23)

FIRST_SEED = 100 * int(os.environ.get("LIFEBOAT_CRASH_SEED", "1"))
SEEDS = [pytest.param(FIRST_SEED + n, marks=[pytest.mark.full] * (n >= 4)) for n in range(40)]
KEPT = {"metadata": {"labels": {"tier": "gold"}, "annotations": {"note": "{{ kept }}"}}}


@dataclass
class Case:
    claim: Claim
    user: str | None
    damage: str
    selected: bool
    pods: dict

    @property
    def needs_downtime(self):
        return self.damage in ("claim", "both")


def generate(scene, chance, name, selected):
    lab = scene.lab
    damage = chance.choice(["none", "volume", "claim", "both", "released", "awaited", "lost"])
    users = ["pod", "deployment", "daemonset", "job"]
    user = {"claim": users, "both": users, "released": [None], "awaited": [None]}.get(damage, [None, *users])
    user, kind = chance.choice(user), chance.choice(["csi", "nfs", "hostpath", "local"])
    reclaim = "Retain" if damage in ("released", "awaited") else chance.choice(["Delete", "Retain"])
    claim = lab.claim(scene.name, name, kind, policy=reclaim, extra=KEPT, claim_extra=KEPT)
    if user:
        getattr(lab, user)(scene.name, name, claim)
    if damage == "lost":
        scene.succeed(Command("k8s_pv_retain", {"claims": claim.ref}))
        lose_volume(lab, claim)
    if damage in ("claim", "both"):
        delete_claims(lab, [claim])
    if damage in ("volume", "both"):
        delete_volumes(lab, [claim])
    if damage in ("released", "awaited"):
        release(lab, claim)
    if damage == "awaited":
        head = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}}
        lab.api.create(head | {"spec": claim_spec("")}, scene.name)
    return Case(claim, user, damage, selected, lab.pod_uids(scene.name, name))


def watched(scene, command, prepare=lambda proxy, process: None, **options):
    """A run's result, and the writes that it sent."""
    with scene.lab.proxy() as proxy:
        process = scene.prepare(command, proxy.kubeconfig, **options)
        prepare(proxy, process)
        result = process.start().wait()
        writes = proxy.writes
        proxy.reset()
    assert not (result and result.get("crashed")), result["msg"]
    return result, writes


def name_of(write):
    return write.json()["metadata"]["name"] if write.method == "POST" else write.path.rpartition("/")[2]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_promises_hold(lab, forks, seed):
    chance = random.Random(seed)
    with lab.scope(), Scene(lab, forks) as scene:
        cases = [
            generate(scene, chance, f"c{n}x", n == 0 or chance.random() < 0.7) for n in range(chance.randint(3, 5))
        ]
        consent, original = chance.random() < 0.6, chance.random() < 0.3
        command = rebind(
            scene,
            claims=[case.claim.ref for case in cases if case.selected],
            allow_downtime=consent,
            reclaim_policy="original" if original else "Retain",
            concurrency=chance.choice([1, 16]),
        )
        troubled = [case for case in cases if case.selected and case.damage != "none"]
        refused = [case for case in troubled if case.needs_downtime and not consent]
        print(command, *cases, sep="\n")

        # Tell the truth: a check writes nothing.
        preview, writes = watched(scene, command, check=True)
        assert (writes, preview["succeeded"]) == ([], not refused), preview.get("msg")

        # Fail closed: what could not be listed is not taken for nothing.
        unlisted, status = chance.choice([("/persistentvolumes", 500), ("/persistentvolumeclaims", 403)])
        blind, writes = watched(
            scene, command, lambda proxy, _: proxy.answer(lambda r: r.path.endswith(unlisted), status, times=None)
        )
        assert (writes, blind["succeeded"]) == ([], False)

        # Retain first.
        exposed = {case.claim.volume for case in troubled if case.damage in ("claim", "released", "awaited")}
        present = [case.claim for case in troubled if case.damage != "lost"]
        on_delete = {claim.volume for claim in present if policy(lab, claim) != "Retain"}
        kill, number = chance.choice(["kill_before", "kill_after"]), chance.randint(1, 8 + 4 * len(troubled))
        killed, writes = watched(scene, command, lambda proxy, process: getattr(proxy, kill)(number, process.kill))
        assert killed is None or len(writes) < number, "The kill did not fire."
        first = [write for write in writes if write.status != 409][: len(exposed | on_delete)]
        if killed is not None or len(first) == len(exposed | on_delete):
            assert {name_of(write) for write in first} == exposed | on_delete
        else:
            assert len(writes) >= number - 1, "The run died before the kill."
        for write in first:
            spec = write.json()["spec"]
            assert name_of(write) in exposed | on_delete
            assert spec.pop("persistentVolumeReclaimPolicy", None) == (
                "Retain" if name_of(write) in on_delete else None
            )
            assert (spec.pop("claimRef")["uid"] if name_of(write) in exposed else None, spec) == (None, {})

        # Resume from anywhere, and refuse usefully.
        scene.expire_leases()
        result, more = watched(scene, command)
        assert result["succeeded"] == (not refused), result.get("msg")
        assert {each["name"] for each in result["refusals"]} == {case.claim.name for case in refused}
        assert all("lifeboat_allow_downtime" in each["next"] for each in result["refusals"])
        assert scene.open_records() == []

        # Stay in scope.
        for case in cases:
            assert case in troubled or not [write for write in writes + more if case.claim.name in name_of(write)]
            require_outcome(scene, case, case in troubled and case not in refused, original)
        assert all(policy(lab, case.claim) == "Retain" for case in refused)

        # Tell the truth: nothing is left for a second run. It may only keep a fresh copy of what is still refused.
        again, writes = watched(scene, command)
        writes = [write for write in writes if not (refused and write.path.endswith(f"{scene.journal}/configmaps"))]
        assert (again["changed"], writes) == (False, [])


def require_outcome(scene, case, repaired, original):
    lab, claim = scene.lab, case.claim
    # Never lose or swap data.
    assert lab.disks.read(claim.pv) == claim.content
    if case.user:
        assert_pod_sees(lab, scene.name, claim.name, [claim.content])
    # Least disruption.
    if repaired and case.needs_downtime:
        wait_until(lambda: len(lab.pod_uids(scene.name, claim.name)) == 1, "one pod, as before")
    else:
        assert lab.pod_uids(scene.name, claim.name) == case.pods
    if not repaired:
        return
    assert_healthy(lab, [claim], same_uid=case.damage in ("volume", "lost"))
    assert policy(lab, claim) == (claim.pv["spec"]["persistentVolumeReclaimPolicy"] if original else "Retain")
    # Stay in scope: what is made again keeps its labels and annotations. A Released volume's claim left none.
    names = {claim.volume} if case.damage in ("released", "awaited") else {claim.volume, claim.name}
    for obj in objects_of(scene):
        if obj["kind"].startswith("PersistentVolume") and obj["metadata"]["name"] in names:
            assert all(obj["metadata"][part].items() >= kept.items() for part, kept in KEPT["metadata"].items())
