"""What spares requests and round trips, and that it costs no safety."""

import contextlib
import threading
import time

import pytest

from in_process import call
from lab import wait_until
from lab.incidents import _deletions as deletions
from repairs import assert_healthy, creates_a_volume, delete_volumes, rebind, refusal, sends, succeeded

MANY = 12


def watches(request):
    return "watch" in request.query


def reads_one_volume(request):
    return request.method == "GET" and "/persistentvolumes/" in request.path


@pytest.fixture
def claims(lab, space):
    made = lab.claims(space, MANY)
    delete_volumes(lab, made)
    return made


def test_many_swaps_are_followed_by_a_watch_once_all_are_made(lab, space, claims):
    with lab.proxy() as proxy:
        succeeded(rebind(lab, proxy.kubeconfig, namespaces=space))
    assert_healthy(lab, claims, same_uid=True)
    first_watch = next(position for position, request in enumerate(proxy.requests) if watches(request))
    assert not any(map(creates_a_volume, proxy.requests[first_watch:]))
    assert not any(map(reads_one_volume, proxy.requests[first_watch:]))


def reads_one_claim(request):
    return request.method == "GET" and "/persistentvolumeclaims/" in request.path


def test_a_pvc_that_was_listed_after_its_pv_was_bound_is_not_read_again(lab, space, claims):
    created = []

    def let_the_binder_finish(request):
        created.append(request)
        for claim in claims if len(created) == MANY else ():
            lab.bound(space, claim.name)

    with lab.proxy() as proxy:
        proxy.on(creates_a_volume, times=None, after=let_the_binder_finish)
        succeeded(rebind(lab, proxy.kubeconfig, namespaces=space, verify=False))
    assert not any(map(reads_one_claim, proxy.requests))


def test_a_pvc_is_read_again_if_its_pv_was_bound_after_the_lists(lab, space, claims):
    with lab.proxy() as proxy, contextlib.ExitStack() as binder_is_away:
        binder_is_away.enter_context(lab.paused("controller-manager"))
        proxy.on(lambda r: watches(r) and r.path.endswith("claims"), before=lambda _: binder_is_away.close())
        succeeded(rebind(lab, proxy.kubeconfig, namespaces=space, verify=False))
    assert len({request.path for request in proxy.requests if reads_one_claim(request)}) == MANY


@pytest.mark.parametrize(
    "fault",
    [
        {"status": 403},
        pytest.param({"drop": True}, marks=pytest.mark.full),
        {"status": 200, "body": {"type": "ERROR", "object": {"kind": "Status", "code": 410}}},
        pytest.param({"status": 200, "body": "<html>Please sign in</html>"}, marks=pytest.mark.full),
    ],
    ids=["forbidden", "cut", "expired", "gateway"],
)
def test_without_a_watch_each_object_is_read(lab, space, claims, fault):
    with lab.proxy() as proxy:
        rule = proxy.on(watches, times=None, **fault)
        succeeded(rebind(lab, proxy.kubeconfig, namespaces=space, verify=False))
    assert rule.hits == 2
    assert_healthy(lab, claims, same_uid=True)


def test_a_new_pv_that_is_deleted_again_is_no_success(lab, space, claims):
    victim, created = claims[0], []

    def delete_again(request):
        created.append(request)
        if len(created) == MANY:
            lab.api.wait_for("pv", victim.volume, until=lambda pv: pv["metadata"].get("finalizers"))
            lab.api.wait_for("pv", victim.volume, until="Bound")
            lab.api.delete("pv", victim.volume)

    with lab.proxy() as proxy:
        proxy.on(creates_a_volume, times=None, after=delete_again)
        result = rebind(lab, proxy.kubeconfig, namespaces=space, verify=False)
    assert "deleted again" in refusal(result)
    assert [each["name"] for each in result["actions"] if each["status"] == "failed"] == [victim.name]


def test_retain_goes_wider_than_the_concurrency_and_the_swaps_do_not(lab, space, claims):
    lock, now, most = threading.Lock(), {"retain": 0, "absent": 0}, {"retain": 0, "absent": 0}

    def count(what, change):
        with lock:
            now[what] += change
            most[what] = max(most[what], now[what])

    def retains(request):
        return sends("PATCH", "/persistentvolumes/")(request) and b"persistentVolumeReclaimPolicy" in request.body

    def hold_for_the_others(_request):
        count("retain", 1)
        wait_until(lambda: most["retain"] >= 3, "three Retain patches at once")

    with lab.proxy() as proxy:
        proxy.on(retains, times=None, before=hold_for_the_others, after=lambda _: count("retain", -1))
        proxy.on(sends("PATCH", "/persistentvolumes/"), times=None, after=lambda r: count("absent", r.status == 200))
        proxy.on(creates_a_volume, times=None, after=lambda r: count("absent", -(r.status == 201)))
        succeeded(rebind(lab, proxy.kubeconfig, namespaces=space, concurrency=1))
    assert most == {"retain": 3, "absent": 1}


def lists_of(lab, mark, resource):
    return [call for call in lab.requests(mark) if (call.verb, call.resource) == ("list", resource)]


def stuck_for_a_while(lab, space):
    """Long enough that the server admits nothing new."""
    deletions.held(lab, space)
    lab.api.delete("namespace", space)
    time.sleep(7)


def test_unstick_lists_only_once_a_type_that_a_terminating_namespace_does_not_hold(lab, space):
    stuck_for_a_while(lab, space)
    mark = lab.mark()
    succeeded(call("ns_force_finalize", lab.kubeconfig, namespaces=space, grace_seconds=0))
    assert deletions.keys_of(lab, space) == []
    finalized = any(call.subresource == "finalize" for call in lab.requests(mark))
    assert len(lists_of(lab, mark, "configmaps")) > 1
    assert len(lists_of(lab, mark, "networkpolicies")) == 1 or finalized


def test_every_type_is_listed_again_before_a_namespace_is_finalized(lab, space):
    lab.api.patch("namespace", space, {"metadata": {"finalizers": ["example.com/gone"]}})
    stuck_for_a_while(lab, space)
    mark = lab.mark()
    succeeded(call("ns_force_finalize", lab.kubeconfig, namespaces=space, grace_seconds=0))
    order = [(call.verb, call.resource) for call in lab.requests(mark) if not call.is_dry_run]
    released = max(position for position, each in enumerate(order) if each == ("patch", "namespaces"))
    assert order[:released].count(("list", "networkpolicies")) >= 2
