"""A seeded sample of the crash matrix, proof that the matrix can fail, and points through ansible-playbook."""

import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from crash import matrix
from crash.scenarios import SCENARIOS
from crash.state import require_state
from crash.tap import DROP_REPLY, KILL_AFTER, KILL_BEFORE, PlaybookTap

SEED = int(os.environ.get("LIFEBOAT_CRASH_SEED", "1"))
OPERATIONS = sorted({each.operation.removesuffix(", guarded") for each in SCENARIOS.values() if not each.alone})
BOTH = "claim-and-volume-of-deployment"


def test_a_seeded_sample_of_every_operation(lab, forks, baseline):
    def try_one_point(operation):
        chance = random.Random(f"{SEED} {operation}")
        possible = (each for each in SCENARIOS.values() if not each.alone and each.since <= lab.version[1:])
        scenario = chance.choice([each for each in possible if each.operation in (operation, f"{operation}, guarded")])
        undisturbed = baseline(scenario.name)
        for point in chance.sample(undisturbed.points, 3):
            print(scenario.name, *point)
            if matrix.disturb(lab, forks, scenario, undisturbed, *point) == matrix.SURVIVED:
                return True
        return False

    with lab.scope(), ThreadPoolExecutor(5) as pool:
        assert all(list(pool.map(try_one_point, OPERATIONS)))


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
