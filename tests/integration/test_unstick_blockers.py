"""Dead webhooks and APIServices: naming them, getting past them, and putting them back."""

import json
import socket

import pytest

from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.client import Client
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.connection import Connection
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.discovery import discover
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.transport import Transport
from ansible_collections.lifeboat.k8s.plugins.module_utils._procedures.deletions.findings import deletion_findings
from in_process import call, done
from lab import wait_until
from lab.incidents import _deletions as deletions
from lab.incidents import dead_conversion, operator_removed
from lab.incidents._deletions import keys_of, open_records
from repairs import sends

VALIDATING = "validatingwebhookconfiguration"


@pytest.fixture
def port():
    """A port that is ours, and on which nothing answers."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def unstick(lab, kubeconfig=None, **options):
    return call("ns_force_finalize", kubeconfig or lab.kubeconfig, **{"grace_seconds": 0, "timeout": 90} | options)


def client_of(kubeconfig):
    return Client(Transport(Connection({"kubeconfig": str(kubeconfig)})))


def settings_of(lab, name, kind=VALIDATING):
    found = lab.api.get(kind, name)
    return found["webhooks"], found["metadata"].get("annotations")


def test_dead_webhooks_are_named_and_with_consent_bypassed_and_put_back(lab, space, port):
    on_update, on_delete, converted = space, lab.namespace(), lab.namespace()
    spaces = [on_update, on_delete, converted]
    deletions.held(lab, on_update)
    deletions.held(lab, on_delete)
    unreachable = deletions.silent_backend(lab, lab.namespace(), port, ready=True)
    hooks = {
        deletions.dead_webhook(lab, on_update, ["UPDATE"], kind="Mutating"): "mutatingwebhookconfiguration",
        deletions.dead_webhook(lab, on_delete, ["DELETE"], backend=unreachable): VALIDATING,
    }
    before = {name: settings_of(lab, name, kind) for name, kind in hooks.items()}
    crd, conversion = dead_conversion.build(lab, converted)
    deletions.delete_namespaces(lab, *spaces)

    named = unstick(lab, namespaces=spaces)

    refusals = {each["name"]: each for each in named["refusals"]}
    assert "its backend is gone" in refusals[on_update]["detail"]
    assert "network or certificate fault" in refusals[on_delete]["detail"]
    assert "conversion webhook" in refusals[converted]["detail"]
    assert all(each["next"].endswith("lifeboat_fix_cluster_blockers=true") for each in refusals.values())
    assert {found["name"] for found in named["findings"] if found["code"] == "webhook_dead"} == {*hooks, crd.name}
    assert {each["action"] for each in named["actions"]} <= {"nudge"}

    mark = lab.mark()
    preview = unstick(lab, check=True, namespaces=spaces, fix_cluster_blockers=True)
    assert lab.writes(mark) == []
    assert {a["name"] for a in preview["actions"] if a["action"].startswith("bypass")} == {*hooks, crd.name}

    fixed = unstick(lab, namespaces=spaces, fix_cluster_blockers=True)

    assert fixed["succeeded"], fixed["msg"]
    assert keys_of(lab, *spaces) == []
    assert {name: settings_of(lab, name, kind) for name, kind in hooks.items()} == before
    assert lab.api.get("crd", crd.name)["spec"]["conversion"] == conversion
    assert open_records(lab) == []


@pytest.mark.full
def test_a_crd_whose_conversion_webhook_is_gone(lab, space):
    crd, _ = dead_conversion.build(lab, space)
    claim = lab.claim(space, "data")
    owner = {"apiVersion": f"{crd.group}/v1", "kind": crd.kind, "metadata": {"name": "main", "uid": "unreadable"}}
    lab.api.patch("pvc", "data", deletions.owned_by(owner), space)
    lab.api.delete("crd", crd.name)

    refused = call("crd_force_delete", lab.kubeconfig, crds=[crd.name], grace_seconds=0)
    assert refused["remaining"] == [f"CustomResourceDefinition {crd.name}"]
    assert done(refused, "retain") == [claim.volume]

    fixed = unstick(lab, crds=[crd.name], fix_cluster_blockers=True, keep_data=False)
    assert fixed["succeeded"], fixed["msg"]
    assert keys_of(lab, crd.group, crd.name) == []


@pytest.mark.full
def test_a_webhook_that_rejects_retain_and_the_journal_too(lab, space):
    claim = lab.claim(space, "data", claim_extra={"metadata": {"finalizers": [deletions.FINALIZER]}})
    deletions.delete_namespaces(lab, space)
    resources = ["persistentvolumes", "persistentvolumeclaims", "configmaps", "leases", "namespaces"]
    hook = deletions.dead_webhook(lab, None, ["CREATE", "UPDATE"], resources)
    before = settings_of(lab, hook)

    refused = unstick(lab, namespaces=[space])
    assert not refused["changed"]
    assert "lifeboat_fix_cluster_blockers" in refused["msg"]

    fixed = unstick(lab, namespaces=[space], fix_cluster_blockers=True)
    assert fixed["succeeded"], fixed["msg"]
    assert keys_of(lab, space) == []
    assert lab.disks.read(lab.api.get("pv", claim.volume)) == claim.content
    assert settings_of(lab, hook) == before
    assert open_records(lab) == []


@pytest.mark.full
def test_a_bypass_is_put_back_on_failure_and_after_a_kill(lab, space):
    deletions.held(lab, space)
    hook = deletions.dead_webhook(lab, space, ["UPDATE"])
    before = settings_of(lab, hook)
    deletions.delete_namespaces(lab, space)

    with lab.proxy() as proxy:
        proxy.answer(sends("PATCH", "/configmaps/held"), 422, times=None)
        failed = unstick(lab, proxy.env["KUBECONFIG"], namespaces=[space], fix_cluster_blockers=True)
    assert (failed["succeeded"], done(failed, "bypass_webhook")) == (False, [hook])
    assert settings_of(lab, hook) == before

    with lab.proxy() as proxy:
        rule = proxy.kill_after(sends("PATCH", "/configmaps/held"), lambda: run.kill())
        options = {"lifeboat_namespaces": space, "lifeboat_grace_seconds": 0, "lifeboat_fix_cluster_blockers": "yes"}
        run = lab.start_playbook("unstick", env=proxy.env, **options)
        run.wait()
    assert rule.hits == 1
    assert settings_of(lab, hook) != before
    deletions.error_of(lambda: lab.api.patch("namespace", space, {"metadata": {"annotations": {"try": "again"}}}))
    lab.api.wait_gone("namespace", space)

    resumed = unstick(lab, namespaces=[space])
    assert (resumed["succeeded"], done(resumed)) == (True, [hook])
    assert settings_of(lab, hook) == before
    assert open_records(lab) == []


@pytest.mark.full
def test_every_reply_to_a_write_may_be_lost_once(lab, space):
    crd, claim = operator_removed.build(lab, space, [deletions.FINALIZER])
    hook = deletions.dead_webhook(lab, space, ["UPDATE"], ["widgets"])
    before = settings_of(lab, hook)
    api = deletions.dead_api_service(lab)
    deletions.held(lab, lost := lab.namespace())
    deletions.finalize_by_hand(lab, lost)
    lab.api.delete("crd", crd.name)
    deletions.delete_namespaces(lab, space)
    sent = set()

    def is_new_write(request):
        key = (request.method, request.path, request.body)
        is_new = request.is_write and key not in sent
        sent.add(key)
        return is_new

    with lab.proxy() as proxy:
        rule = proxy.drop_reply(is_new_write, times=None)
        targets = {"namespaces": [space, lost], "crds": [crd.name]}
        result = unstick(lab, proxy.env["KUBECONFIG"], fix_cluster_blockers=True, **targets)

    assert result["succeeded"], result["msg"]
    assert rule.hits > 10
    assert keys_of(lab, space, lost, crd.group, api) == []
    assert (settings_of(lab, hook), open_records(lab)) == (before, [])
    assert "uid" not in lab.api.get("pv", claim.volume)["spec"]["claimRef"]
    assert lab.disks.read(claim.pv) == claim.content


def test_unavailable_api_groups(lab, space, port):
    gone = deletions.dead_api_service(lab)
    backend = deletions.silent_backend(lab, lab.namespace(), port, ready=True)
    metrics = deletions.dead_api_service(lab, backend, "external.metrics.k8s.io")
    hidden = deletions.dead_api_service(lab, backend)
    second, client = lab.namespace(), client_of(lab.kubeconfig)
    wait_until(lambda: len(discover(client).unavailable) == 3, "discovery to report the dead groups")
    deletions.delete_namespaces(lab, space, second)

    refused = unstick(lab, namespaces=[space])
    (refusal,) = refused["refusals"]
    assert [name for name in (gone, metrics, hidden) if name in refusal["detail"]] == [hidden]
    assert "network or certificate fault" in refusal["detail"]
    assert not refused["changed"]

    lab.api.delete("apiservice", hidden)
    wait_until(lambda: len(discover(client).unavailable) == 2, "discovery to drop the group")
    preview = unstick(lab, check=True, namespaces=[space])
    assert [(each["action"], each["status"]) for each in preview["actions"]] == [("finalize", "planned")]
    assert lab.api.get("namespace", space)["spec"]["finalizers"] == ["kubernetes"]
    finalized = unstick(lab, namespaces=[space])
    assert finalized["succeeded"], finalized["msg"]
    (step,) = finalized["actions"]
    assert (step["action"], sorted(step["data"]["unchecked"])) == ("finalize", sorted([gone, metrics]))
    assert keys_of(lab, space) == []

    removed = unstick(lab, namespaces=[second], fix_cluster_blockers=True)
    assert removed["succeeded"], removed["msg"]
    assert done(removed, "remove_blocker") == [gone]
    assert (lab.api.get("apiservice", gone), keys_of(lab, second)) == (None, [])
    assert lab.api.get("apiservice", metrics)
    assert gone in json.dumps(lab.api.list("configmap", "lifeboat-system"))


def test_findings_name_each_fault_and_their_commands_cure_it(lab, space, port):
    crd = deletions.install(lab)
    deletions.resource(lab, crd, space)
    lost, healthy = lab.namespace(), lab.namespace()
    deletions.held(lab, lost, "orphan")
    deletions.finalize_by_hand(lab, lost)
    api = deletions.dead_api_service(lab)
    gone = deletions.dead_webhook(lab, healthy, ["UPDATE"])
    backend = deletions.silent_backend(lab, healthy, port, ready=False)
    down = deletions.dead_webhook(lab, healthy, ["UPDATE"], backend=backend)
    lab.api.delete("crd", crd.name)
    deletions.delete_namespaces(lab, space)
    client, mark = client_of(lab.kubeconfig), lab.mark()

    whole = deletion_findings(client)

    assert (whole.unseen, {request.verb for request in lab.requests(mark)} <= {"get", "list"}) == ([], True)
    commands = {(found.code, found.target.name): str(found.next) for found in whole.findings}
    cure_all = deletions.unstick_command(fix_cluster_blockers="true")
    assert commands[("namespace_stuck", space)] == deletions.unstick_command(namespaces=space)
    assert commands[("crd_stuck", crd.name)] == deletions.unstick_command(crds=crd.name)
    assert commands[("orphaned_object", "orphan")] == deletions.unstick_command(namespaces=lost)
    assert commands[("apiservice_unavailable", api)] == commands[("webhook_dead", gone)] == cure_all
    assert f"why it is down: `kubectl -n {healthy} get " in commands[("webhook_dead", down)]
    assert deletion_findings(client, [healthy]).findings == []
    assert {found.target.namespace for found in deletion_findings(client, [lost]).findings} == {lost}

    token = lab.service_account(healthy, [{"apiGroups": [""], "resources": ["namespaces"], "verbs": ["list"]}])
    partial = deletion_findings(client_of(lab.kubeconfig_for(token)))
    assert ("namespace_stuck", space) in {(found.code, found.target.name) for found in partial.findings}
    assert all(word in " ".join(partial.unseen) for word in ("configmaps", "apiservices", "validatingwebhook"))

    cured = unstick(lab, fix_cluster_blockers=True)
    assert sorted(done(cured)) == sorted([api, gone])
    assert {each["name"] for each in cured["refusals"]} == {down}

    undone = call("k8s_recovery_journal", lab.kubeconfig, operation=cured["operation"])
    assert undone["succeeded"], undone["msg"]
    assert lab.api.get("apiservice", api)
    assert lab.api.get(VALIDATING, gone)
