"""How long each wait on the verdict bears with a cause."""

from types import SimpleNamespace

import pytest

from ansible_collections.lifeboat.k8s.plugins.module_utils._engine.report import Finding
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.kinds import PVC
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.objects import Ref
from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.verdict import causes
from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.verdict.causes import (
    AFTER_A_REPAIR,
    NO_PATIENCE,
    WHILE_STARTING,
    Causes,
)

CLAIM = Ref(PVC, "shop", "data")
LASTING = Finding("lasting", "error", CLAIM, "It has no class.")
RETRIED = Finding("retried", "error", CLAIM, "The attach failed.", data={"passing": True})
PASSING = Finding("passing", "warning", CLAIM, "It is being detached.", data={"passing": True})


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(causes, "time", clock)
    return clock


@pytest.mark.parametrize(
    ("patience", "finding", "seconds"),
    [
        (NO_PATIENCE, LASTING, 0),
        (NO_PATIENCE, RETRIED, 0),
        (NO_PATIENCE, PASSING, None),
        (AFTER_A_REPAIR, LASTING, 3),
        (AFTER_A_REPAIR, RETRIED, 30),
        (AFTER_A_REPAIR, PASSING, None),
        (WHILE_STARTING, LASTING, 30),
        (WHILE_STARTING, RETRIED, None),
        (WHILE_STARTING, PASSING, None),
    ],
)
def test_a_cause_is_shown_once_and_given_up_on_in_its_time(clock, patience, finding, seconds):
    shown, final_at = [], []
    seen = Causes(shown.append, patience)
    for second in range(600):
        clock.now = second
        seen.update([finding, Finding("other", "advice", CLAIM, "It has no snapshot.")])
        if seen.is_final(finding):
            final_at.append(second)
    assert min(final_at, default=None) == seconds
    assert shown == [f"{CLAIM}: {finding.detail}"]


def test_a_cause_that_cleared_and_is_back_starts_afresh(clock):
    seen = Causes(print, AFTER_A_REPAIR)
    seen.update([LASTING])
    seen.update([])
    clock.now = 100
    seen.update([LASTING])
    assert not seen.is_final(LASTING)
