"""Faults other than a kill. Unless a test says otherwise, the end state must be that of an undisturbed run."""

import contextlib
import json
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from ansible_collections.lifeboat.k8s.plugins.module_utils._engine.lease import DURATION_SECONDS
from crash.scenarios.rollback import killed
from crash.state import require_data, require_state
from crash.tap import KILL_BEFORE, PlaybookTap, Tap
from lab import wait_until
from lab.processes import parents, signal_all
from repairs import refusal, succeeded

VOLUME, BOTH = "terminating-volume", "claim-and-volume-of-deployment"
# Held back here, a run has deleted the volume object and not yet made the new one.
WHILE_ABSENT = "POST /persistentvolumes/SCENE-data #1"


def every_other(is_candidate):
    """Matches the first attempt at each request, and lets the second through."""
    waiting = set()

    def matches(request):
        if not is_candidate(request):
            return False
        waiting.symmetric_difference_update({(request.method, request.path)})
        return (request.method, request.path) in waiting

    return matches


def is_work(request):
    return request.is_write and "/leases" not in request.path


@pytest.mark.parametrize(
    ("is_candidate", "effects"),
    [
        pytest.param(lambda request: is_work(request) and request.method != "POST", {"status": 409}, id="409 on edits"),
        # Real servers answer so when two creations race for one quota.
        pytest.param(
            lambda request: is_work(request) and request.method == "POST", {"status": 409}, id="409 on creates"
        ),
        pytest.param(lambda request: True, {"status": 500}, id="500 on every request"),
        pytest.param(is_work, {"status": 500, "forward": True}, id="500 after each write took effect"),
    ],
)
def test_one_run_gets_past_an_error_at_every_first_attempt(lab, stage, baseline, is_candidate, effects):
    with stage(BOTH) as (scene, command), lab.proxy() as proxy:
        rule = proxy.on(every_other(is_candidate), times=None, **effects)
        scene.succeed(command, kubeconfig=proxy.kubeconfig)
        assert rule.hits >= 4
        require_state(scene, baseline(BOTH).state)


def test_429_is_retried_no_sooner_than_the_server_asks(lab, stage, baseline):
    times = []

    def creates_the_volume(request):
        if is_work(request) and request.path.endswith("/persistentvolumes"):
            times.append(time.monotonic())
        return len(times) in (1, 2) and request.path.endswith("/persistentvolumes")

    with stage(VOLUME) as (scene, command), lab.proxy() as proxy:
        proxy.answer(creates_the_volume, 429, {"Retry-After": "1"}, times=None)
        scene.succeed(command, kubeconfig=proxy.kubeconfig)
        assert min(times[1] - times[0], times[2] - times[1]) >= 1
        require_state(scene, baseline(VOLUME).state)


def test_an_expired_page_token_starts_the_list_again(lab, stage, baseline):
    with stage(VOLUME) as (scene, command), lab.proxy() as proxy:
        stale = lab.api.get("pv", f"{scene.name}-data")
        stale["metadata"]["name"] += "-deleted-since"
        page = {"items": [stale], "metadata": {"continue": "old"}}
        proxy.answer(lambda request: request.path.endswith("/persistentvolumes"), 200, body=page)
        expired = proxy.answer(lambda request: request.query.get("continue") == "old", 410)

        result = scene.succeed(command, kubeconfig=proxy.kubeconfig)

        assert expired.hits == 1
        assert "deleted-since" not in json.dumps(result)
        require_state(scene, baseline(VOLUME).state)


@pytest.mark.full
def test_the_api_server_restarts_while_the_volume_is_absent(lab, stage, baseline):
    expected = baseline(VOLUME).state
    with stage(VOLUME) as (scene, command), ThreadPoolExecutor() as pool, contextlib.ExitStack() as outage:
        tap = Tap(scene, command, WHILE_ABSENT, lambda: (outage.enter_context(lab.paused("apiserver")), down.set()))
        down, running = threading.Event(), pool.submit(tap.run)
        assert down.wait(120)
        time.sleep(2)
        outage.close()
        if not running.result()["succeeded"]:  # A start can take longer than the minute that a run waits.
            assert "cannot be reached" in running.result()["msg"]
            scene.succeed(command)
        require_state(scene, expected)


@pytest.mark.full
def test_the_controller_manager_restarts_while_the_volume_is_absent(lab, stage, baseline):
    expected = baseline(VOLUME).state
    with stage(VOLUME) as (scene, command):
        killed(scene, command, WHILE_ABSENT, KILL_BEFORE)
        lab.restart("controller-manager")
        scene.succeed(command)
        require_state(scene, expected)


@pytest.mark.parametrize("name", [BOTH, pytest.param("move-to-zone-gcp", marks=pytest.mark.full)])
def test_two_runs_at_once(stage, baseline, name):
    with stage(name) as (scene, command):
        first, second = scene.prepare(command), scene.prepare(command)
        results = [succeeded(run.wait()) for run in (first.start(), second.start())]
        swaps = [each for result in results for each in result["actions"] if each["action"] == "swap_volume"]
        assert len(swaps) == 1
        require_state(scene, baseline(name).state)


def test_a_cancelled_job_whose_module_lives_on_and_the_next_job(lab, stage, baseline, tmp_path_factory):
    def cancel():
        playbook, parent_of = tap.process.process.pid, parents()
        family = [playbook, *tap.process.descendants()]
        # The module is a fork of the playbook's worker, so only its place in the tree tells it from them.
        survivors.extend(pid for pid in family[1:] if parent_of.get(pid, playbook) != playbook)
        assert own_folders()
        signal_all(set(family) - set(survivors), signal.SIGKILL)
        with lab.proxy() as proxy:
            waiting = scene.prepare(command, proxy.kubeconfig).start()
            wait_until(lambda: sum("/leases" in each.path for each in proxy.requests) > 2, "the next job to wait")
            assert proxy.writes == []
            waiting.kill()
            waiting.wait()

    def own_folders():
        """Where the module keeps its copies of client keys."""
        return list(temporary.glob("lifeboat-module-*"))

    class Orphaning(PlaybookTap):
        def _launch(self, kubeconfig, env, options):
            super()._launch(kubeconfig, env | {"TMPDIR": temporary}, options)
            wait_until(lambda: not set(survivors) & set(parents()), "the module to end")

    survivors, temporary = [], tmp_path_factory.mktemp("t")
    with stage(BOTH) as (scene, command):
        tap = Orphaning(scene, command, WHILE_ABSENT, cancel)
        tap.run()
        assert (len(survivors), own_folders()) == (1, [])
        require_state(scene, baseline(BOTH).state)
        assert not scene.succeed(command)["changed"]


@pytest.mark.parametrize(
    "write",
    [
        "PATCH /namespaces/SCENE/deployments/data replicas #1",
        pytest.param("PATCH /persistentvolumes/SCENE-data finalizers #1", marks=pytest.mark.full),
        pytest.param(WHILE_ABSENT, marks=pytest.mark.full),
        pytest.param("POST /namespaces/SCENE/persistentvolumeclaims/data #1", marks=pytest.mark.full),
    ],
)
def test_a_run_that_stalls_with_a_write_on_its_way_and_wakes_after_another_has_finished(stage, baseline, write):
    def overtake():
        tap.process.signal(signal.SIGSTOP)
        try:
            stalled = time.monotonic()
            scene.expire_leases()
            scene.succeed(command)
            # No run evicts a Lease sooner. One that goes sooner was deleted by hand, and its run takes it again.
            time.sleep(max(0, stalled + DURATION_SECONDS - time.monotonic()))
        finally:
            tap.process.signal(signal.SIGCONT)

    with stage(BOTH) as (scene, command):
        tap = Tap(scene, command, write, overtake)
        assert "took over" in refusal(tap.run())
        require_state(scene, baseline(BOTH).state)


@pytest.mark.parametrize(
    "write",
    [
        "POST /namespaces/SCENE-journal/leases/run-OPERATION #1",
        pytest.param(WHILE_ABSENT, marks=pytest.mark.full),
        pytest.param("PATCH /persistentvolumes/SCENE-data finalizers #1", marks=pytest.mark.full),
        pytest.param("PATCH /namespaces/SCENE/deployments/data replicas #1", marks=pytest.mark.full),
    ],
)
def test_the_pod_that_holds_a_deleted_claim_is_deleted_in_mid_repair(lab, stage, baseline, write):
    def delete_the_pod():
        (name,) = lab.pod_uids(scene.name)
        lab.api.delete("pod", name, scene.name)
        lab.api.wait_gone("pvc", "data", scene.name)

    with stage(BOTH) as (scene, command):
        tap = Tap(scene, command, write, delete_the_pod)
        first = tap.run()
        assert tap.fired
        if not first["succeeded"]:
            assert "same command" in first["msg"]
            scene.succeed(command)
        require_data(scene)
        require_state(scene, baseline(BOTH).state)


def test_a_damaged_or_newer_record_is_refused_by_name_and_never_guessed_at(lab, stage, baseline):
    with stage(VOLUME) as (scene, command):
        killed(scene, command, WHILE_ABSENT, KILL_BEFORE)
        (record,) = scene.open_records()
        name, data = record["metadata"]["name"], record["data"]
        key = next(key for key in data if key.endswith(".json"))
        header = json.loads(data["operation"])
        for damage, words in [
            ({key: data[key].replace("disk-", "dusk-")}, "is damaged"),
            ({key: data[key][:200]}, "is damaged"),
            ({key: "[]"}, "is damaged"),
            ({key: None}, "is damaged"),
            ({key.replace(".json", ".state"): "opne"}, "is damaged"),
            ({key: None, key.replace(".json", ".state"): None}, "is damaged"),
            ({"operation": None}, "is damaged"),
            ({"operation": json.dumps(header | {"format": 2})}, "has format 2"),
        ]:
            lab.api.patch("configmap", name, {"data": data | damage}, scene.journal)
            tap = Tap(scene, command)
            assert f"{name} {words}" in refusal(tap.run()), damage
            assert tap.writes == []
        lab.api.patch("configmap", name, {"data": data}, scene.journal)
        scene.succeed(command)
        require_state(scene, baseline(VOLUME).state)
