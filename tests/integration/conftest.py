import pytest


@pytest.fixture
def cloud_environment(lab, space, monkeypatch):
    """Points modules that are called in process at the simulated clouds."""
    for name, value in lab.clouds.env.items():
        monkeypatch.setenv(name, value)
