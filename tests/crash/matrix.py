"""For each write of each operation: kill before it, kill after it, drop its reply; run again; compare."""

import contextlib
from dataclasses import dataclass

from crash.scene import Scene
from crash.state import remember, require_state, settled_state
from crash.tap import DROP_REPLY, Tap, points_of

SURVIVED, FAILED, NOT_REACHED = "survived", "failed", "not reached"
# Some writes are made only when the run wins or loses a race with a controller.
_TRIES = 6


@dataclass(frozen=True)
class Baseline:
    writes: list
    state: list

    @property
    def points(self):
        return points_of(self.writes)


@contextlib.contextmanager
def staged(lab, forks, scenario):
    with Scene(lab, forks, scenario.cloud) as scene:
        if not scenario.first_use:
            lab.api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": scene.journal}})
        command = scenario.stage(scene)
        remember(scene)
        yield scene, command


def record(lab, forks, scenario):
    """The writes and the end state of an undisturbed run."""
    with staged(lab, forks, scenario) as (scene, command):
        tap = Tap(scene, command)
        result = tap.run()
        assert result["succeeded"], result["msg"]
        assert result["changed"]
        state = settled_state(scene)
        scenario.check(scene)
        left_open = [line for line in state if "open journal entry" in line]
        assert bool(left_open) == scenario.stays_open, left_open
        return Baseline(tap.writes, state)


def disturb(lab, forks, scenario, baseline, write, fault):
    """SURVIVED, or NOT_REACHED if no run made this write. Raises AssertionError on any difference."""
    for _ in range(_TRIES):
        with staged(lab, forks, scenario) as (scene, command):
            tap = Tap(scene, command, write, fault)
            first = tap.run()
            if not tap.fired:
                assert first["succeeded"], first["msg"]
                continue
            assert (first is None) == (fault != DROP_REPLY), f"The fault did not have its effect: {first}"
            if first is None:
                scene.expire_leases()
            assert not (first and first.get("crashed")), first["msg"]
            scenario.check_after_fault(scene)
            second = scene.succeed(command)
            if first and first["succeeded"] and scenario.operation != "reset":  # Its disks go back in every run.
                assert not second["changed"], f"The first run claimed success, yet the second did {second['actions']}"
            require_state(scene, baseline.state)
            scenario.check(scene)
            return SURVIVED
    return NOT_REACHED
