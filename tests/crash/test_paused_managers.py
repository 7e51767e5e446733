"""What the next person finds when a run has died with managers paused."""

import shlex

import pytest

from crash.scenarios.managers import as_before
from crash.scenarios.rollback import killed, rollback
from crash.scene import Command
from crash.state import require_data
from crash.tap import KILL_AFTER

OPERATOR_PAUSED = "PATCH /namespaces/SCENE/prometheuses/db paused #1"


@pytest.mark.parametrize(
    "way", ["undone", *(pytest.param(each, marks=pytest.mark.full) for each in ("finished", "hand"))]
)
def test_diagnose_names_them_until_they_are_resumed(lab, stage, way):
    def paused():
        found = scene.run(Command("k8s_recovery_info", {"namespaces": scene.name, "cloud": False}))["findings"]
        return [each for each in found if each["code"] == "manager_paused"]

    with stage("managed-by-a-chain-of-three") as (scene, command):
        operation = killed(scene, command, OPERATOR_PAUSED, KILL_AFTER)
        with pytest.raises(AssertionError, match="The managers were"):
            as_before(scene)
        found = paused()
        assert sorted(each["name"] for each in found) == sorted(each["metadata"]["name"] for each in scene.managers)
        assert all(each["severity"] == "error" and operation in each["next"] for each in found)

        if way == "hand":
            for each in found:
                lab.kubectl(*shlex.split(each["data"]["by_hand"])[1:])
        else:
            scene.run(rollback(scene, operation, state=way, allow_downtime=False))
            assert scene.open_records() == []

        as_before(scene)
        assert paused() == []
        if way == "hand":  # The deleted PVC shows as Lost until it is repaired.
            scene.succeed(command)
        require_data(scene)
