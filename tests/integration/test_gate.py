"""No write that can end data reaches the cluster unless its step has declared it and the gate has judged it."""

import ast
from pathlib import Path

import pytest

from ansible_collections.lifeboat.k8s.plugins.module_utils._ansible.runner import Module
from ansible_collections.lifeboat.k8s.plugins.module_utils._engine.entry import Entry
from ansible_collections.lifeboat.k8s.plugins.module_utils._engine.letting_go import LetGo, deleting
from ansible_collections.lifeboat.k8s.plugins.module_utils._engine.phases import Protect, Work
from ansible_collections.lifeboat.k8s.plugins.module_utils._engine.plan import Job, Plan, Stage, Step
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.kinds import CONFIG_MAP, NAMESPACE, PV, PVC
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.objects import Ref, drop_finalizers
from in_process import execute
from repairs import refusal, succeeded

pytestmark = pytest.mark.core(order=20)

UTILS = Path(__file__).resolve().parents[2] / "plugins" / "module_utils"
WRITES = {
    "delete": (PVC, lambda client, obj: client.delete(PVC, obj)),
    "finalizer": (PVC, lambda client, obj: client.edit(PVC, obj, drop_finalizers)),
    "finalize": (NAMESPACE, lambda client, obj: client.finalize(obj)),
    "policy": (
        PV,
        lambda client, obj: client.edit(PV, obj, lambda pv: pv["spec"].update(persistentVolumeReclaimPolicy="Delete")),
    ),
}


def run_workflow(lab, workflow):
    """The result, and the writes that the server got."""
    with lab.proxy() as proxy:
        result = execute(Module("test", {}, workflow), proxy.kubeconfig)
    return result, [write for write in proxy.writes if "accessreviews" not in write.path]


def run_step(lab, ref, write, lets_go=()):
    step = Step(
        "test", ref, "", lambda context: write(context.client, context.client.get(ref)) and None, lets_go=lets_go
    )

    def workflow(run, _):
        yield Protect(Plan([Stage("Test", [Job((), [step])])]))

    return run_workflow(lab, workflow)


def refs(claim):
    return {
        PV: Ref(PV, "", claim.volume),
        PVC: Ref(PVC, claim.namespace, claim.name),
        NAMESPACE: Ref(NAMESPACE, "", claim.namespace),
    }


@pytest.mark.parametrize("name", WRITES)
def test_a_write_that_its_step_has_not_declared_is_not_sent(lab, space, name):
    (kind, write), claim = WRITES[name], lab.claim(space, "data", policy="Retain")
    others = deleting(Ref(kind, space, "another"))

    result, writes = run_step(lab, refs(claim)[kind], write, others)

    assert "No step declared" in refusal(result)
    assert writes == []


@pytest.mark.parametrize("name", ["delete", "finalizer", "finalize"])
def test_a_declared_write_is_sent_only_while_the_live_pv_is_on_retain(lab, space, name):
    (kind, write), claim = WRITES[name], lab.claim(space, "data")
    ref = refs(claim)[kind]
    declared = (LetGo("delete" if name == "delete" else "finalizer", ref),)

    result, writes = run_step(lab, ref, write, declared)
    assert f"{claim.volume}: It is not on Retain" in refusal(result)
    assert writes == []

    lab.api.patch("pv", claim.volume, {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})
    result, writes = run_step(lab, ref, write, declared)
    succeeded(result)
    assert writes


def test_a_deletion_outside_any_step_is_not_sent(lab, space):
    ref = refs(lab.claim(space, "data", policy="Retain"))[PVC]

    result, writes = run_workflow(lab, lambda run, _: run.client.delete(PVC, run.client.get(ref)))

    assert "No step declared" in refusal(result)
    assert writes == []


@pytest.mark.parametrize("what", ["cluster", "journal"])
def test_a_planner_cannot_write(lab, space, what):
    def workflow(run, _):
        def planner(seen):
            if what == "journal":
                run.journal.save([Entry("test", (Ref(PV, "", "any"),), {})])
            else:
                seen.client.create(CONFIG_MAP, {"metadata": {"name": "planned", "namespace": space}})
            return Plan()

        yield Work(planner)

    result, writes = run_workflow(lab, workflow)

    assert "A planner tried to write" in refusal(result)
    assert writes == []


def calls(name):
    for path in UTILS.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(name):
                yield str(path.relative_to(UTILS)), node


def test_no_request_that_writes_goes_round_the_client():
    def is_harmless(call):
        return ast.unparse(call.args[0]) == "'GET'" or "'dryRun': 'All'" in ast.unparse(call)

    raw = {path for path, call in calls("transport.request") if not is_harmless(call)}
    # Access reviews store nothing, and the lease holds no data.
    assert raw == {"_kube/client.py", "_kube/access.py", "_engine/lease.py"}


def test_only_a_run_makes_a_client_that_operations_can_reach():
    assert {path.partition("/")[0] for path, call in calls("Client") if ast.unparse(call.func) == "Client"} == {
        "_ansible"
    }
