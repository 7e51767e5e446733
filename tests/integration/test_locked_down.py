"""A policy that demands labels, a journal that is deleted under a run, and a job that is cancelled."""

import re
import shlex
import signal
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from ansible_collections.lifeboat.k8s.plugins.module_utils._engine import home
from guarding import BINDINGS, POLICIES, guard
from in_process import call
from lab.processes import signal_all
from lab.waiting import wait_until
from repairs import refusal, succeeded

GROUP = "admissionregistration.k8s.io/v1"


@pytest.fixture
def journal(space):
    """A journal's namespace for this test alone, which does not exist yet."""
    return f"journal-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def claim(lab, space):
    """Terminating, under a pod that stops only when the test lets it."""
    claim = lab.claim(space, "data")
    lab.deployment(space, "db", claim, hold="forever")
    lab.api.delete("pvc", "data", space)
    return claim


def rebind(lab, space, journal, kubeconfig=None, **options):
    options = {"namespaces": [space], "journal_namespace": journal, "allow_downtime": True, **options}
    return call("pv_rebind", kubeconfig or lab.kubeconfig, **options)


def replicas(lab, space):
    return lab.api.get("deployment", "db", space)["spec"]["replicas"]


def let_the_pod_stop(lab, space):
    for pod in lab.pods(space, "db"):
        lab.release_pod(space, pod["metadata"]["name"])


def assert_recovered(lab, claim):
    assert replicas(lab, claim.namespace) == 1
    assert "deletionTimestamp" not in lab.api.get("pvc", claim.name, claim.namespace)["metadata"]
    assert lab.content(claim.namespace, claim.name) == claim.content


def demand_a_team_label(lab, space, resources):
    """Of the collection's objects only, since the lab is shared."""
    name = f"team-{uuid.uuid4().hex[:8]}"
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": resources}
    ours = {"matchLabels": {"app.kubernetes.io/managed-by": "lifeboat.k8s"}}
    spec = {"matchConstraints": {"resourceRules": [rule], "objectSelector": ours}}
    spec["validations"] = [{"expression": "'team' in object.metadata.labels", "message": "the label team is required"}]
    binding = {"policyName": name, "validationActions": ["Deny"]}
    for kind, body in (("ValidatingAdmissionPolicy", spec), ("ValidatingAdmissionPolicyBinding", binding)):
        lab.api.create({"apiVersion": GROUP, "kind": kind, "metadata": {"name": name}, "spec": body})
    probe = f"{{apiVersion: v1, kind: ConfigMap, metadata: {{name: probe, labels: {ours['matchLabels']}}}}}"
    words = ("create", "-n", space, "--dry-run=server", "-f", "-")
    wait_until(lambda: "team is required" in lab.kubectl(*words, stdin=probe, check=False).stderr, "the policy")


@pytest.mark.parametrize("resources", [["namespaces", "configmaps", "leases"], ["configmaps"]])
def test_a_demand_for_labels_fails_the_check_too_and_lifeboat_labels_meets_it(lab, space, journal, resources):
    claim = lab.claim(space, "data")
    lab.pod(space, "db", claim)
    lab.api.delete("pv", claim.volume)
    demand_a_team_label(lab, space, resources)

    mark = lab.mark()
    check = rebind(lab, space, journal, check=True)
    assert (lab.writes(mark), "swap_volume" in str(check["actions"])) == ([], True)
    for result in (check, rebind(lab, space, journal), rebind(lab, space, journal, check=True)):
        assert re.search("the label team is required.*lifeboat_labels", refusal(result))
    assert lab.api.get("pv", claim.volume)["spec"]["persistentVolumeReclaimPolicy"] == "Retain"

    labels = {"team": "storage", "cost.example.com/centre": 4711, "audited": True}
    succeeded(rebind(lab, space, journal, check=True, labels=labels))
    succeeded(rebind(lab, space, journal, labels=labels))
    records = lab.api.list("configmap", journal, labelSelector="lifeboat.k8s/operation")
    expected = {"team": "storage", "cost.example.com/centre": "4711", "audited": "true"}
    assert {expected.items() < record["metadata"]["labels"].items() for record in records} == {True}
    assert "deletionTimestamp" not in lab.api.get("pv", claim.volume)["metadata"]


def test_the_guards_objects_get_the_labels_too(lab, space):
    def teams():
        ours = "app.kubernetes.io/managed-by=lifeboat.k8s"
        found = (each for kind in (POLICIES, BINDINGS) for each in lab.api.list(kind, labelSelector=ours))
        return [each["metadata"]["labels"].get("team") for each in found]

    for team in ("storage", "platform"):
        succeeded(guard(lab, space, labels={"team": team}))
        assert teams() == [team] * 3
    assert not succeeded(guard(lab, space))["changed"]


@pytest.mark.parametrize(
    ("labels", "cause"),
    [({"a b": "c"}, "no label's name"), ({"team": "a b"}, "at most 63"), ({"lifeboat.k8s/state": "x"}, "own")],
)
def test_a_bad_label_is_refused(lab, space, journal, labels, cause):
    assert re.match(f"lifeboat_labels .*{cause}", refusal(rebind(lab, space, journal, labels=labels)))


@pytest.mark.parametrize("deleted", ["namespace", "records"])
def test_a_journal_that_is_deleted_while_pods_stop_is_written_again(lab, space, journal, claim, deleted):
    def records():
        return {
            each["metadata"]["uid"]: each["data"]
            for each in lab.api.list("configmap", journal)
            if "operation" in each["data"]
        }

    with ThreadPoolExecutor() as pool:
        running = pool.submit(rebind, lab, space, journal)
        wait_until(lambda: replicas(lab, space) == 0, "the scale-down")
        before = records()
        if deleted == "namespace":
            lab.api.delete("namespace", journal)
        else:
            lab.kubectl("delete", "configmaps,leases", "--all", "-n", journal)
        try:
            wait_until(lambda: len(records().keys() - before.keys()) == len(before), "the records")
            assert list(records().values()) == list(before.values())
        finally:
            let_the_pod_stop(lab, space)
        result = succeeded(running.result())

    assert_recovered(lab, claim)
    assert "were written again" in " ".join(result["notes"])
    listing = call("k8s_recovery_journal", lab.kubeconfig, journal_namespace=journal)
    assert [(each["id"], each["state"]) for each in listing["operations"]] == [(result["operation"], "done")]


@pytest.mark.parametrize("pod_stops", [True, False])
def test_a_journal_that_cannot_be_written_again_is_given_as_the_cause(
    lab, space, journal, claim, pod_stops, monkeypatch
):
    monkeypatch.setattr(home, "_MOST_WAIT_SECONDS", 2)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(rebind, lab, space, journal, timeout=120 if pod_stops else 15)
        wait_until(lambda: replicas(lab, space) == 0, "the scale-down")
        lab.api.patch("namespace", journal, {"metadata": {"finalizers": ["example.com/stuck"]}})
        lab.api.delete("namespace", journal)
        lab.kubectl("delete", "configmaps,leases", "--all", "-n", journal)
        if pod_stops:
            let_the_pod_stop(lab, space)
        result = running.result()

    if pod_stops:
        assert "cannot be rolled back" in " ".join(succeeded(result)["notes"])
        assert_recovered(lab, claim)
    else:
        assert re.search(
            f"journal in {journal} was deleted.*Left stopped.*{space}/db .Scale from 1 to 0", refusal(result)
        )
        assert "another one took over" not in result["msg"]


@pytest.mark.parametrize(
    "name", ["SIGKILL", *(pytest.param(name, marks=pytest.mark.full) for name in ("SIGTERM", "SIGINT"))]
)
def test_a_cancelled_job_has_said_what_is_stopped_and_what_finishes_it(lab, space, journal, claim, name):
    def cancel():
        started = run.descendants()
        run.process.send_signal(getattr(signal, name))
        wait_until(lambda: run.process.returncode is not None, "the playbook to end")
        signal_all(started, signal.SIGKILL)

    variables = {"lifeboat_namespaces": space, "lifeboat_allow_downtime": True, "lifeboat_journal_namespace": journal}
    with lab.proxy() as proxy:
        proxy.kill_after(lambda request: request.method == "PATCH" and "/deployments/" in request.path, cancel)
        run = lab.start_playbook("recover", env=proxy.env, lifeboat_labels="team=storage, tier=1", **variables)
        log = run.wait().stdout

    assert replicas(lab, space) == 0
    assert f"Deployment {space}/db (Scale from 1 to 0)" in log
    _, playbook, *arguments = shlex.split(re.search("So does: (.*)", log)[1])
    assert "lifeboat_labels=team=storage,tier=1" in arguments
    let_the_pod_stop(lab, space)
    finish = lab.playbook(playbook.rpartition(".")[2], args=arguments).succeeded()
    assert f"Back in service: Deployment {space}/db" in finish.stdout
    assert_recovered(lab, claim)
