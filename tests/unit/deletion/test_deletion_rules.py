"""The rules that need no cluster: names, discovery, and when a finalizer may go."""

from types import SimpleNamespace

import pytest

from ansible_collections.lifeboat.k8s.plugins.module_utils._errors import BadInput
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.discovery import discover
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.errors import ServerError, Unreachable
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.kinds import CONFIG_MAP, PVC
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.objects import format_time
from ansible_collections.lifeboat.k8s.plugins.module_utils._options import TargetOptions
from ansible_collections.lifeboat.k8s.plugins.module_utils._procedures.deletions.finalizers import (
    judge,
    leaves,
    running_users,
)
from ansible_collections.lifeboat.k8s.plugins.module_utils._procedures.deletions.policy import Policy
from ansible_collections.lifeboat.k8s.plugins.module_utils._procedures.deletions.targets import MOST_NAMES, named
from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.contents import Item

DELETED = 1_000_000
PROTECTION = "kubernetes.io/pvc-protection"


def terminating(kind, *finalizers, name="data"):
    metadata = {"name": name, "namespace": "shop", "deletionTimestamp": format_time(DELETED)}
    return Item.of(kind, {"metadata": metadata | {"finalizers": list(finalizers)}})


def pod(phase="Running", node="node-1", volume=None):
    volumes = [volume or {"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]
    return {"metadata": {"name": "db"}, "spec": {"nodeName": node, "volumes": volumes}, "status": {"phase": phase}}


def cluster(*pods):
    return SimpleNamespace(list=lambda kind, namespace: list(pods), now=lambda: DELETED - 1)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"namespaces": " shop,\r\nShop , ,namespace/web\nns/db"}, ["shop", "web", "db"]),
        ({"crds": ["customresourcedefinition.apiextensions.k8s.io/widgets.example.com"]}, ["widgets.example.com"]),
        ({"volumes": ["pv/pvc-1", "persistentvolume/pvc-2"]}, ["pvc-1", "pvc-2"]),
    ],
)
def test_names_as_people_paste_them(options, expected):
    assert [ref.name for ref in named(TargetOptions(**options))] == expected


@pytest.mark.parametrize(
    "options",
    [
        {"namespaces": "shop web"},
        {"namespaces": "shop/data"},
        {"namespaces": "*"},
        {"namespaces": "x" * 64},
        {"namespaces": [f"n{number}" for number in range(MOST_NAMES + 1)]},
        {"crds": "widgets"},
    ],
)
def test_what_is_no_name_is_refused_by_its_variable(options):
    with pytest.raises(BadInput, match=f"lifeboat_{next(iter(options))}"):
        named(TargetOptions(**options))


def test_the_grace_counts_from_the_deletion():
    verdict = judge(terminating(CONFIG_MAP, "a.example/x"), cluster(), Policy(grace_seconds=30))
    assert (verdict.due, verdict.remove) == (DELETED + 31, ("a.example/x",))


def test_kubernetes_keeps_its_own_finalizers_until_they_are_the_last_and_late():
    policy = Policy(grace_seconds=0)
    assert judge(terminating(PVC, PROTECTION, "a.example/x"), cluster(), policy).remove == ("a.example/x",)
    verdict = judge(terminating(PVC, PROTECTION), cluster(), policy)
    assert (verdict.remove, verdict.due > DELETED) == ((PROTECTION,), True)


def test_not_even_force_releases_a_claim_that_a_running_pod_uses():
    verdict = judge(terminating(PVC, PROTECTION, "a.example/x"), cluster(pod()), Policy(force=True))
    assert (verdict.remove, "db" in verdict.hold) == ((), True)


def test_which_pods_may_have_a_claim_mounted():
    assert running_users([pod("Succeeded"), pod("Failed"), pod("Pending", node=None)], "data") == []
    assert len(running_users([pod("Pending"), pod("Unknown")], "data")) == 2
    assert running_users([pod(volume={"name": "scratch", "ephemeral": {}})], "db-scratch")


@pytest.mark.parametrize("finalizer", ["ceph.rook.io/disaster-protection", "example.com/prevent-deletion", "orphan"])
def test_guards_need_force(finalizer):
    item = terminating(CONFIG_MAP, finalizer)
    assert judge(item, cluster(), Policy()).remove == ()
    assert judge(item, cluster(), Policy(force=True)).remove == (finalizer,)


def test_an_unknown_finalizer_is_never_said_to_leave_nothing():
    assert (bool(leaves("a.example/x")), leaves(PROTECTION)) == (True, "")


def old_server(dead):
    def resources(*names):
        verbs = ["list", "delete"]
        return {
            "resources": [{"name": name, "kind": name.title(), "namespaced": True, "verbs": verbs} for name in names]
        }

    def group(*versions):
        listed = [{"groupVersion": version} for version in versions]
        return {"versions": listed, "preferredVersion": listed[-1]}

    replies = {
        "/api": {"versions": ["v1"]},
        "/api/v1": resources("pods", "pods/log"),
        "/apis": {"groups": [group("a.example/v1beta1", "a.example/v1"), group("dead.example/v1")]},
        "/apis/a.example/v1": resources("widgets"),
        "/apis/a.example/v1beta1": resources("widgets", "gadgets"),
    }

    def request(method, path, **options):
        if path not in replies:
            raise dead
        return replies[path]

    return SimpleNamespace(transport=SimpleNamespace(request=request))


def test_discovery_without_aggregation_reports_a_dead_group_and_keeps_types_of_older_versions():
    found = discover(old_server(ServerError("service unavailable", 503)))
    assert [(kind.api_version, kind.plural) for kind in found.holding_content()] == [
        ("v1", "pods"),
        ("a.example/v1", "widgets"),
        ("a.example/v1beta1", "gadgets"),
    ]
    assert found.unavailable == {"dead.example/v1": "service unavailable"}


def test_discovery_fails_when_the_server_cannot_be_reached():
    with pytest.raises(Unreachable):
        discover(old_server(Unreachable("no answer")))
