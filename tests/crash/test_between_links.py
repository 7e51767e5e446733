"""A kill between two links of a chain is finished by the same command."""

import pytest

from crash import matrix
from crash.scenarios import SCENARIOS
from crash.tap import LINK_END

CHAINS = ("recover-chain-aws", "protect-chain-aws", "restore-chain-gcp", "move-chain-azure", "unstick-chain")


@pytest.mark.parametrize("name", CHAINS)
@pytest.mark.full
def test_a_kill_after_each_link(lab, forks, baseline, name):
    with lab.scope():
        undisturbed = baseline(name)
        points = [point for point in undisturbed.points if point[0].startswith(LINK_END)]
        assert points[0][0] == f"{LINK_END} k8s_pv_retain"
        for point in points:
            assert matrix.disturb(lab, forks, SCENARIOS[name], undisturbed, *point) == matrix.SURVIVED
