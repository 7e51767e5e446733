"""A seeded sample of the crash matrix, proof that the matrix can fail, and points through ansible-playbook."""

import random
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from crash import matrix
from crash.scenarios import SCENARIOS
from crash.seed import SEED
from crash.state import require_state
from crash.tap import DROP_REPLY, KILL_AFTER, KILL_BEFORE, PlaybookTap

pytestmark = pytest.mark.core(order=1)

OPERATIONS = sorted({each.operation.removesuffix(", guarded") for each in SCENARIOS.values() if not each.alone})
BOTH = "claim-and-volume-of-deployment"


def survive_one_point(lab, forks, scenario, undisturbed, chance):
    """Raise unless a fault fires at one of a few points, and is survived. Some writes depend on a race."""
    points = chance.sample(undisturbed.points, min(3, len(undisturbed.points)))
    for point in points:
        print(scenario.name, *point)
        try:
            if matrix.disturb(lab, forks, scenario, undisturbed, *point) == matrix.SURVIVED:
                return
        except Exception as error:
            error.add_note(f"The point: {point}")
            raise
    raise AssertionError(f"No fault fired at any of {points}.")


def test_a_seeded_sample_of_every_operation(lab, forks, baseline):
    def try_operation(operation):
        chance = random.Random(f"{SEED} {operation}")
        possible = (each for each in SCENARIOS.values() if not each.alone and each.since <= lab.version[1:])
        scenario = chance.choice([each for each in possible if each.operation in (operation, f"{operation}, guarded")])
        try:
            survive_one_point(lab, forks, scenario, baseline(scenario.name), chance)
        except Exception as error:
            error.add_note(f"The scenario: {scenario.name}. To repeat it, set LIFEBOAT_CRASH_SEED={SEED}.")
            raise

    with lab.scope(), ThreadPoolExecutor(5) as pool:
        list(pool.map(try_operation, OPERATIONS))


def test_the_sample_fails_where_no_fault_fires(lab, forks, monkeypatch):
    monkeypatch.setattr(matrix, "_TRIES", 1)
    never_made = SimpleNamespace(points=[("POST /never #1", KILL_AFTER)])
    with lab.scope(), pytest.raises(AssertionError, match="No fault fired"):
        survive_one_point(lab, forks, SCENARIOS[BOTH], never_made, random.Random(SEED))


def test_the_comparison_sees_what_a_bad_repair_would_leave(lab, stage, baseline):
    expected = baseline("snapshot-and-swap-gcp").state
    with stage("snapshot-and-swap-gcp") as (scene, command):
        with pytest.raises(AssertionError, match="terminating"):
            require_state(scene, expected, timeout=0)
        scene.succeed(command)
        require_state(scene, expected)
        claim, (disk,) = lab.bound(scene.name, "data"), scene.disks()
        for harm, sign in [
            (lambda: scene.cloud.create_snapshot(disk, "twin"), "Differs in: snapshot"),
            (lambda: scene.cloud.create_disk(content=disk.content), "Differs in: disk"),
            (lambda: lab.api.patch("pv", claim.volume, {"metadata": {"annotations": None}}), "original-reclaim-policy"),
            (lambda: lab.disks.write(claim.pv, f"other data of {scene.name}"), "PersistentVolumeClaim"),
        ]:
            harm()
            with pytest.raises(AssertionError, match=sign):
                require_state(scene, expected, timeout=0)


@pytest.mark.full
@pytest.mark.parametrize(
    ("write", "fault"),
    [
        ("PATCH /namespaces/SCENE/deployments/data replicas #1", KILL_AFTER),
        ("POST /persistentvolumes/SCENE-data #1", KILL_BEFORE),
        ("POST /namespaces/SCENE/persistentvolumeclaims/data #1", DROP_REPLY),
    ],
)
def test_through_ansible_playbook_with_the_lease_left_to_run_out(stage, baseline, write, fault):
    with stage(BOTH) as (scene, command):
        tap = PlaybookTap(scene, command, write, fault)
        first = tap.run()
        assert tap.fired
        assert (first is None) == (fault != DROP_REPLY)
        second = PlaybookTap(scene, command).run()
        assert second["succeeded"], second["msg"]
        require_state(scene, baseline(BOTH).state)
