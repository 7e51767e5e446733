"""What the engine promises of any operation, shown with made-up ones on the real control plane."""

import pytest

from ansible_collections.lifeboat.k8s.plugins.module_utils._ansible.runner import Module
from ansible_collections.lifeboat.k8s.plugins.module_utils._engine.engine import Engine
from ansible_collections.lifeboat.k8s.plugins.module_utils._engine.entry import Entry
from ansible_collections.lifeboat.k8s.plugins.module_utils._engine.phases import CleanUp, Protect, Resume, Work
from ansible_collections.lifeboat.k8s.plugins.module_utils._engine.plan import Job, Outcome, Plan, Stage, Step
from ansible_collections.lifeboat.k8s.plugins.module_utils._errors import LifeboatError
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.kinds import CONFIG_MAP
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.objects import Ref
from in_process import execute


def perform(lab, workflow, **options):
    module = Module("test", {"expect_plan": {"type": "str"}}, lambda run, _: workflow(run))
    return execute(module, lab.kubeconfig, **options)


def create(client, space, name):
    client.create(CONFIG_MAP, {"metadata": {"name": name, "namespace": space}})


def creating(space, name):
    ref = Ref(CONFIG_MAP, space, name)
    step = Step("create", ref, "Create", lambda context: create(context.client, space, name))
    return Plan([Stage("Create", [Job((ref,), [step])])])


def created(lab, space):
    return {each["metadata"]["name"] for each in lab.api.list("ConfigMap", space)} - {"kube-root-ca.crt"}


def nothing():
    yield from ()


@pytest.mark.parametrize("where", ["operation", "planner", "step"])
@pytest.mark.parametrize("which", ["same", "new"])
def test_entering_the_engine_twice_raises(lab, space, monkeypatch, where, which):
    engines, perform_once = [], Engine.perform
    monkeypatch.setattr(
        Engine, "perform", lambda engine, phases: engines.append(engine) or perform_once(engine, phases)
    )

    def workflow(run):
        def enter(_):
            (engines[0] if which == "same" else Engine(run)).perform(nothing())

        if where == "operation":
            enter(None)
        elif where == "planner":
            yield Work(enter)
        else:
            yield Protect(Plan([Stage("Enter", [Job((), [Step("enter", Ref(CONFIG_MAP, space, "a"), "", enter)])])]))

    with pytest.raises(RuntimeError, match="entered twice"):
        perform(lab, workflow)


def test_an_operation_cannot_write_between_its_phases(lab, space):
    def workflow(run):
        yield Protect(creating(space, "in-a-phase"))
        create(run.client, space, "in-between")

    assert "tried to write" in perform(lab, workflow)["msg"]
    assert created(lab, space) == {"in-a-phase"}


def test_check_mode_takes_no_step_of_any_phase(lab, space):
    def workflow(run):
        yield Protect(creating(space, "protect"))
        yield Work(lambda _: creating(space, "work"), preview=lambda _: creating(space, "all-the-work"))
        yield CleanUp(creating(space, "clean-up"))

    shown = perform(lab, workflow, check=True)

    assert [each["name"] for each in shown["actions"]] == ["protect", "all-the-work", "clean-up"]
    assert created(lab, space) == set()
    assert perform(lab, workflow)["succeeded"]
    assert created(lab, space) == {"protect", "work", "clean-up"}


def test_clean_up_runs_after_an_error_and_later_work_does_not(lab, space):
    def fail(_):
        raise LifeboatError("The cause.")

    def workflow(run):
        try:
            yield Work(fail)
            yield Work(lambda _: creating(space, "work"))
        finally:
            yield CleanUp(creating(space, "clean-up"))

    assert perform(lab, workflow)["errors"] == ["The cause."]
    assert created(lab, space) == {"clean-up"}


def test_an_approval_covers_every_phase(lab, space):
    def workflow_ending_in(name):
        def workflow(run):
            yield Work(lambda _: creating(space, "first"))
            yield Work(lambda _: creating(space, name))

        return workflow

    plan_id = perform(lab, workflow_ending_in("shown"), check=True)["plan_id"]

    assert "have changed since plan" in perform(lab, workflow_ending_in("other"), expect_plan=plan_id)["msg"]
    assert created(lab, space) == set()
    assert perform(lab, workflow_ending_in("shown"), expect_plan=plan_id)["succeeded"]
    assert created(lab, space) == {"first", "shown"}


def held_up_once(space, entry):
    ref, outcomes = entry.subjects[0], [Outcome(), Outcome(held_up_by=entry.subjects)]
    wait = Step("wait", ref, "Wait", lambda _: outcomes.pop(), writes=False)
    first, last = creating(space, "before"), creating(space, "after")
    first.stages[0].jobs[0].steps.append(wait)
    first.stages[0].jobs[0].entries.append(entry)
    return Plan(first.stages + last.stages)


def test_a_plan_that_is_held_up_goes_on_from_that_step(lab, space):
    entry = Entry("test", (Ref(CONFIG_MAP, space, "hung"),), {})

    def workflow(run):
        done = yield Work(lambda _: held_up_once(space, entry))
        assert (done.held_up_by, entry.state, created(lab, space)) == (list(entry.subjects), "open", {"before"})
        done = yield Resume()
        assert (done.held_up_by, entry.state) == ([], "done")

    assert [each["name"] for each in perform(lab, workflow)["actions"]] == ["before", "after"]


def test_a_plan_that_is_left_held_up_is_no_success(lab, space):
    def workflow(run):
        yield Work(lambda _: held_up_once(space, Entry("test", (Ref(CONFIG_MAP, space, "hung"),), {})))

    with pytest.raises(RuntimeError, match="did not resume"):
        perform(lab, workflow)
