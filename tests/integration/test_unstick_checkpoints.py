"""Finishing a deletion takes Secrets while disks stay, so they are saved first."""

import pytest
from secrecy import LOUD, assert_unseen

from in_process import call
from lab.applications import encoded, password_of, saved
from lab.examples import manifest
from lab.incidents._deletions import (
    dead_api_service,
    dead_webhook,
    delete_namespaces,
    held,
    install,
    owned_by,
    resource,
    wait_terminating,
)
from repairs import JOURNAL, rebind, refusal, succeeded

pytestmark = pytest.mark.core(order=7)
PASSWORD = "opens-the-disk-4711"
DATA = {"password": encoded(PASSWORD)}


def unstick(lab, **options):
    return call("ns_force_finalize", lab.kubeconfig, grace_seconds=0, **options)


def copies(lab, space):
    return [each["data"] for each in saved(lab, space, "secret")]


def stuck_with_a_disk(lab, space):
    claim = lab.claim(space, "data", policy="Retain")
    held(lab, space, "db", kind="Secret", data=DATA)
    delete_namespaces(lab, space)
    return claim


def test_a_namespace_that_unstick_has_finished_comes_back_with_its_secret_and_no_value_is_shown(lab, space):
    claim = stuck_with_a_disk(lab, space)
    mark = lab.mark()
    preview = succeeded(unstick(lab, namespaces=[space], check=True))
    assert [each["action"] for each in preview["actions"]].count("checkpoint") == 1
    assert lab.writes(mark) == []

    run = lab.playbook("unstick", args=LOUD, lifeboat_namespaces=space, lifeboat_grace_seconds=0).succeeded()

    succeeded(rebind(lab, namespaces=[space], recreate_namespace=True, cloud=False))
    assert (password_of(lab, space), lab.content(space, "data")) == (PASSWORD, claim.content)
    assert_unseen(lab, [PASSWORD], preview, run)


def test_the_secrets_beside_a_stuck_resource_are_saved_only_where_a_disk_stays(lab, space):
    crd, stateless = install(lab), lab.namespace()
    lab.claim(space, "data")
    for namespace in (space, stateless):
        lab.api.create(manifest("Secret", "db", namespace, data=DATA))
        lab.api.patch("secret", "db", owned_by(resource(lab, crd, namespace)), namespace)
    lab.api.delete("crd", crd.name)
    wait_terminating(lab, crd.name, "main", space)

    result = succeeded(unstick(lab, crds=[crd.name]))

    assert (copies(lab, space), copies(lab, stateless)) == ([DATA], [])
    assert [(each["namespace"], each["use"]) for each in result["checkpoints"]] == [(space, "written")]


@pytest.mark.parametrize("may_bypass", [True, False], ids=["bypassed", "left alone"])
def test_a_dead_webhook_on_secrets_does_not_hold_it_up(lab, space, may_bypass):
    stuck_with_a_disk(lab, space)
    lab.api.ensure(manifest("Namespace", JOURNAL))
    hook = dead_webhook(lab, JOURNAL, ["CREATE"], ["secrets"])
    try:
        result = succeeded(unstick(lab, namespaces=[space], fix_cluster_blockers=may_bypass))
    finally:
        lab.api.delete("validatingwebhookconfiguration", hook)

    assert lab.api.get("namespace", space) is None
    lacks = [each["data"]["missing"] for each in result["findings"] if each["code"] == "not_saved"]
    assert (copies(lab, space), [list(each) for each in lacks]) == (([DATA], []) if may_bypass else ([], [["Secrets"]]))


def test_a_dead_api_service_does_not_hold_it_up(lab, space):
    dead_api_service(lab)
    stuck_with_a_disk(lab, space)
    succeeded(unstick(lab, namespaces=[space], fix_cluster_blockers=True))
    assert (lab.api.get("namespace", space), copies(lab, space)) == (None, [DATA])


def test_with_no_room_for_the_checkpoint_the_secret_stays_unless_it_is_forced(lab, space, monkeypatch):
    write = "ansible_collections.lifeboat.k8s.plugins.module_utils._procedures.checkpoints.write"
    monkeypatch.setattr(f"{write}.MOST_STORE_BYTES", 1)
    stuck_with_a_disk(lab, space)

    assert "no checkpoint of" in refusal(unstick(lab, namespaces=[space]))
    assert password_of(lab, space) == PASSWORD
    succeeded(unstick(lab, namespaces=[space], force=True))
    assert lab.api.get("namespace", space) is None
