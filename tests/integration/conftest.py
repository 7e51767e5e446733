import contextlib

import pytest
import verdicts


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """A test must do what its marker `follows` says."""
    verdicts.followed.clear()
    result = yield
    promised = {code for marker in item.iter_markers("follows") for code in marker.args}
    assert promised <= verdicts.followed, f"The step of {promised - verdicts.followed} was not followed."
    return result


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


@pytest.fixture(scope="module")
def snapshotter(lab, module_space):
    return lab.snapshotter


@pytest.fixture
def snapshots(snapshotter, space):
    snapshotter.erase()
    snapshotter.errors.clear()
    snapshotter.completes = True
    return snapshotter
