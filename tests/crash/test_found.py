"""Faults that the crash matrix and the property test have found, each at the point that showed it."""

import contextlib
import threading

from crash.forks import Forks
from crash.matrix import staged
from crash.scenarios import SCENARIOS
from crash.scenarios.catalogue import rebind
from crash.state import require_data
from crash.tap import KILL_AFTER, Tap
from lab.admission import volume_update_webhook
from lab.audit import LAB_USER
from repairs import creates_a_volume, refusal, sends


def test_a_killed_swap_under_a_refused_claim_does_not_stay_open(stage):
    with stage("claim-and-volume-of-deployment") as (scene, _):
        without_consent = rebind(scene)
        assert Tap(scene, without_consent, "POST /persistentvolumes/SCENE-data #1", KILL_AFTER).run() is None
        scene.expire_leases()
        assert "lifeboat_allow_downtime" in refusal(scene.run(without_consent))
        assert scene.open_records() == []


def test_the_attachers_last_patch_does_not_delete_the_volume_that_replaces_the_old_one(new_lab):
    """A patch that removes the last finalizer deletes by name, once admission has let it through."""
    # With a cache that is not behind, the server reads the object once more, and the window is too short to aim at.
    lab, scenario = new_lab(apiserver_flags=["--watch-cache=false"]), SCENARIOS["rebuild-from-snapshots-gcp"]
    held, created, released = threading.Event(), threading.Event(), threading.Event()

    def review(request):
        is_last = "finalizers" not in request["object"]["metadata"]
        if is_last and request["userInfo"]["username"] == LAB_USER and not held.is_set():
            held.set()
            created.wait(2)
            released.set()

    with Forks(lab) as forks, staged(lab, forks, scenario) as (scene, command), lab.proxy() as proxy:
        proxy.on(sends("DELETE", "/persistentvolumes"), after=lambda _: held.wait(30))
        proxy.on(creates_a_volume, after=lambda _: created.set())
        with volume_update_webhook(lab, f"{scene.name}-data-db-0", review):
            scene.succeed(command, kubeconfig=proxy.kubeconfig)
        assert released.is_set()
        require_data(scene)


def test_a_volume_that_waits_for_a_silent_attacher_is_kept_on_retain_and_then_replaced(lab, stage):
    with stage("rebuild-from-snapshots-gcp") as (scene, command), lab.proxy() as proxy, contextlib.ExitStack() as pause:
        name, policies = f"{scene.name}-data-db-0", []

        def note_policy(request):
            policies.append(request.json().get("spec", {}).get("persistentVolumeReclaimPolicy"))

        delete = {"spec": {"persistentVolumeReclaimPolicy": "Delete"}}
        pause.enter_context(lab.paused("attacher"))
        proxy.on(sends("DELETE", "/persistentvolumes"), after=lambda _: lab.api.patch("pv", name, delete))
        proxy.on(sends("PATCH", "/persistentvolumes"), times=None, before=note_policy)
        proxy.on(creates_a_volume, after=lambda _: pause.close())
        scene.succeed(command, kubeconfig=proxy.kubeconfig)
        assert policies[0] == "Retain"
        require_data(scene)
