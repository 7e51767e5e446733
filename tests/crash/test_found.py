"""Faults that the crash matrix and the property test have found, each at the point that showed it."""

import contextlib
import threading

import pytest

from crash.forks import Forks
from crash.matrix import staged
from crash.scenarios import SCENARIOS
from crash.scenarios.catalogue import rebind
from crash.state import require_data
from crash.tap import KILL_AFTER, Tap
from lab.admission import volume_update_webhook
from lab.audit import LAB_USER
from repairs import creates_a_volume, refusal, sends

VOLUMES = "/persistentvolumes"


def policy(name):
    return {"spec": {"persistentVolumeReclaimPolicy": name}}


def wait_for_the_attachers_turn(lab, volume):
    """With the attacher paused, its finalizer is the last, and no other controller has anything left to write."""
    lab.api.wait_for("pv", volume, until=lambda pv: len(pv["metadata"]["finalizers"]) == 1)


def test_a_killed_swap_under_a_refused_claim_does_not_stay_open(stage):
    with stage("claim-and-volume-of-deployment") as (scene, _):
        without_consent = rebind(scene)
        assert Tap(scene, without_consent, "POST /persistentvolumes/SCENE-data #1", KILL_AFTER).run() is None
        scene.expire_leases()
        assert "lifeboat_allow_downtime" in refusal(scene.run(without_consent))
        assert scene.open_records() == []


@pytest.mark.parametrize("seconds_late", [2, pytest.param(25, marks=pytest.mark.full)])
def test_the_attachers_last_patch_does_not_cost_the_volume_that_replaces_the_old_one(new_lab, seconds_late):
    """A patch that removes the last finalizer deletes by name, once admission has let it through."""
    # With a cache that is not behind, the server reads the object once more, and the window is too short to aim at.
    lab, scenario = new_lab(apiserver_flags=["--watch-cache=false"]), SCENARIOS["rebuild-from-snapshots-gcp"]
    held, created, released = threading.Event(), threading.Event(), threading.Event()

    def review(request):
        is_last = "finalizers" not in request["object"]["metadata"]
        if is_last and request["userInfo"]["username"] == LAB_USER and not held.is_set():
            held.set()
            created.wait(seconds_late)
            released.set()

    with Forks(lab) as forks, staged(lab, forks, scenario) as (scene, command), lab.proxy() as proxy:
        name = f"{scene.name}-data-db-0"

        def let_the_attacher_go_last(_request):
            wait_for_the_attachers_turn(lab, name)
            pause.close()
            held.wait(30)

        proxy.on(sends("DELETE", VOLUMES), after=let_the_attacher_go_last)
        proxy.on(creates_a_volume, after=lambda _: created.set())
        with volume_update_webhook(lab, name, review), contextlib.ExitStack() as pause:
            pause.enter_context(lab.paused("attacher"))
            scene.succeed(command, kubeconfig=proxy.kubeconfig)
        assert released.is_set()
        require_data(scene)


@pytest.fixture
def silent_attacher(lab, stage):
    """A rebuild must wait for the old volume to go, and something puts Delete back as the wait begins."""
    with stage("rebuild-from-snapshots-gcp") as (scene, command), lab.proxy() as proxy, contextlib.ExitStack() as pause:
        name = f"{scene.name}-data-db-0"

        def put_delete_back(_request):
            wait_for_the_attachers_turn(lab, name)
            lab.api.patch("pv", name, policy("Delete"))

        pause.enter_context(lab.paused("attacher"))
        proxy.on(sends("DELETE", VOLUMES), after=put_delete_back)
        yield scene, command, proxy, name, pause.close


@pytest.mark.full
def test_a_volume_that_waits_for_a_silent_attacher_is_kept_on_retain_and_then_replaced(silent_attacher):
    scene, command, proxy, _, wake_attacher = silent_attacher
    policies = []

    def note_policy(request):
        policies.append(request.json().get("spec", {}).get("persistentVolumeReclaimPolicy"))

    proxy.on(sends("PATCH", VOLUMES), times=None, before=note_policy)
    proxy.on(creates_a_volume, after=lambda _: wake_attacher())
    scene.succeed(command, kubeconfig=proxy.kubeconfig)
    assert policies[0] == "Retain"
    require_data(scene)


def test_a_run_killed_after_retain_in_that_wait_is_finished_by_the_next(lab, silent_attacher):
    scene, command, proxy, name, wake_attacher = silent_attacher
    process = scene.prepare(command, proxy.kubeconfig)
    proxy.kill_after(sends("PATCH", VOLUMES), process.kill)
    assert process.start().wait() is None
    assert lab.api.get("pv", name)["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
    wake_attacher()
    lab.api.wait_gone("pv", name)
    scene.expire_leases()
    scene.succeed(command)
    require_data(scene)
    assert sorted(disk.content.startswith("scribbles") for disk in scene.disks()) == [False, True]


def test_a_failed_read_in_that_wait_is_not_taken_for_a_volume_that_has_gone(lab, silent_attacher):
    scene, command, proxy, name, wake_attacher = silent_attacher
    proxy.on(sends("PATCH", VOLUMES), after=lambda _: proxy.answer(sends("GET", f"{VOLUMES}/{name}"), 403))
    assert "Forbidden" in refusal(scene.run(command, kubeconfig=proxy.kubeconfig))
    assert not any(map(creates_a_volume, proxy.requests))
    assert lab.api.get("pv", name)["metadata"]["finalizers"]
    wake_attacher()
    lab.api.wait_gone("pv", name)
    scene.succeed(command)
    require_data(scene)


def test_another_volume_that_takes_the_name_in_that_wait_is_left_alone(lab, silent_attacher):
    scene, command, proxy, name, wake_attacher = silent_attacher

    def replace(_request):
        lab.api.patch("pv", name, policy("Retain"))
        wake_attacher()
        lab.api.wait_gone("pv", name)
        lab.volume(name, policy="Delete")

    proxy.on(sends("PATCH", VOLUMES), before=replace)
    assert "a different volume of this name" in refusal(scene.run(command, kubeconfig=proxy.kubeconfig))
    assert lab.api.get("pv", name)["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
    assert [write for write in proxy.writes if VOLUMES in write.path and write.status < 300][-1].method == "DELETE"
