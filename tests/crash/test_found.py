"""Faults that the crash matrix and the property test have found, each at the point that showed it."""

from crash.scenarios.catalogue import rebind
from crash.tap import KILL_AFTER, Tap
from repairs import refusal


def test_a_killed_swap_under_a_refused_claim_does_not_stay_open(stage):
    with stage("claim-and-volume-of-deployment") as (scene, _):
        without_consent = rebind(scene)
        assert Tap(scene, without_consent, "POST /persistentvolumes/SCENE-data #1", KILL_AFTER).run() is None
        scene.expire_leases()
        assert "lifeboat_allow_downtime" in refusal(scene.run(without_consent))
        assert scene.open_records() == []
