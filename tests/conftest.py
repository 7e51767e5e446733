"""Fixtures for every test. See docs/lab.md."""

import contextlib
import gc
import math
import os
from pathlib import Path

import pytest

from crash.seed import SEED
from in_process import read_aws_models_once
from lab import Lab, postmortem
from lab.control_plane import FRUGAL_GO
from lab.environment import guard_this_process
from lab.waiting import state_of_labs

# At Python's default, collecting garbage is up to a quarter of a short playbook. Benchmarks keep the default.
GC_THRESHOLD = 200_000
UNIT_TESTS = Path(__file__).parent / "unit"

guard_this_process()
read_aws_models_once()
gc.set_threshold(GC_THRESHOLD)
os.environ["LIFEBOAT_LAB_GC_THRESHOLD"] = str(GC_THRESHOLD)
# Many servers share few cores, and get more done when they do not interrupt each other. Children inherit it.
with contextlib.suppress(AttributeError, OSError):
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def pytest_report_header():
    return f"sample of crash points: LIFEBOAT_CRASH_SEED={SEED}"


@pytest.hookimpl(tryfirst=True)  # Before -m deselects.
def pytest_collection_modifyitems(items):
    """Mark the unit tests as core, and put the longest files first, so that no worker starts one near the end."""
    for item in items:
        if UNIT_TESTS in item.path.parents:
            item.add_marker(pytest.mark.core)
    items.sort(key=order_of)


def order_of(item):
    marker = item.get_closest_marker("core")
    return marker.kwargs.get("order", math.inf) if marker else math.inf


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Also for a module that gave up in process. The test's objects are still there at this point."""
    report = yield
    if report.failed and postmortem.TITLE not in report.longreprtext and (state := state_of_labs().strip()):
        report.sections.append(("lab", state))
    return report


@pytest.fixture(scope="session")
def lab():
    """The cluster that all tests of one worker share."""
    with Lab(go_env=FRUGAL_GO) as shared:
        yield shared


@pytest.fixture(scope="module")
def unused_lab():
    """For a file that judges the whole cluster, where no earlier test's attachments may turn up."""
    with Lab(go_env=FRUGAL_GO) as fresh:
        yield fresh


@pytest.fixture
def space(lab):
    """The name of a new namespace. Whatever the test creates in the cluster, anywhere, is removed afterwards."""
    with lab.scope():
        yield lab.namespace()


@pytest.fixture(scope="module")
def module_space(lab):
    """Like `space`, for an incident that is staged once and examined by several tests."""
    with lab.scope():
        yield lab.namespace()


@pytest.fixture
def new_lab():
    """Starts labs for this test alone; takes the arguments of `Lab`."""
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(Lab(*arguments, go_env=FRUGAL_GO, **options))
