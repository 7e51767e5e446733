import contextlib

import pytest


@pytest.fixture
def cloud_environment(lab, space, monkeypatch):
    """Points modules that are called in process at the simulated clouds."""
    for name, value in lab.clouds.env.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def stack(space):
    """For adversaries that must stop before the test's objects are removed."""
    with contextlib.ExitStack() as entered:
        yield entered
