import functools

import pytest

from crash import matrix
from crash.forks import Forks
from crash.scenarios import SCENARIOS


@pytest.fixture(scope="session")
def forks(lab):
    with Forks(lab) as started:
        yield started


@pytest.fixture(scope="session")
def baseline(lab, forks):
    """The undisturbed run of a scenario, by name."""
    return functools.cache(lambda name: matrix.record(lab, forks, SCENARIOS[name]))


@pytest.fixture
def stage(lab, forks):
    """`with stage(name) as (scene, command):`"""
    with lab.scope():
        yield lambda name: matrix.staged(lab, forks, SCENARIOS[name])
