"""What awx/setup.yml makes in a stand-in for AWX, and its jobs under ansible-runner, AWX's engine."""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml
from awx_server import Rejected
from awx_setup import new_awx, run_setup, set_up
from project import copy_of_project, fresh_environment

from lab.environment import ROOT

# Whoever may only launch a job must not choose its cluster, its credentials or its files.
NOT_ASKED = {
    f"lifeboat_{name}"
    for name in (
        *("kubeconfig", "context", "connection", "journal_namespace", "aws", "gcp", "azure"),
        *("labels", "tags", "operators", "manifests", "report", "before_snapshot", "after_snapshot", "after_repair"),
    )
}


@pytest.fixture(scope="module")
def awx(tmp_path_factory):
    awx = new_awx()
    awx.first_run = run_setup(awx, tmp_path_factory.mktemp("awx"), awx_credentials=["prod"])
    return awx


def template_of(awx, name):
    return awx.one("unified_job_templates", name=f"lifeboat {name}")


def role_variables(playbook):
    role = yaml.safe_load((ROOT / playbook).read_text())[0]["vars"]["__lifeboat_role"]
    specs = yaml.safe_load((ROOT / "roles" / role / "meta/argument_specs.yml").read_text())
    return specs["argument_specs"]["main"]["options"]


def questions(template):
    return {question["variable"]: question for question in template.get("survey_spec", {}).get("spec", [])}


def workflow_templates(awx):
    """The template of each of the workflow's steps, in the order in which they run."""
    nodes = awx.find("workflow_job_template_nodes")
    [node] = [node for node in nodes if not any(node["id"] in other["success_nodes"] for other in nodes)]
    steps = {}
    while node:
        steps[node["identifier"]] = awx.items[node["unified_job_template"]]
        [node] = [awx.items[following] for following in node["success_nodes"]] or [None]
    return steps


def answers(awx, template, **given):
    """The variables of a job that is launched with these answers."""
    variables, dropped = awx.launch(template, **{f"lifeboat_{name}": value for name, value in given.items()})
    assert dropped == {}
    return variables


def test_the_set_up_makes_a_workflow_that_waits_for_approval(awx):
    assert awx.first_run.returncode == 0, awx.first_run.stdout
    steps = workflow_templates(awx)
    assert list(steps) == ["diagnose", "plan", "approval", "recover"]
    assert steps["approval"]["endpoint"] == "workflow_approval_templates"
    scheduled = {awx.items[each["unified_job_template"]]["playbook"]: each["enabled"] for each in awx.find("schedules")}
    assert scheduled == {"playbooks/diagnose.yml": True, "playbooks/protect.yml": False}


@pytest.mark.full
def test_a_second_run_of_the_whole_set_up_changes_nothing(awx, tmp_path):
    assert "changed=0" in set_up(awx, tmp_path, awx_credentials=["prod"])


def test_every_playbook_that_needs_no_files_has_a_template(awx):
    playbooks = {path.stem for path in ROOT.glob("playbooks/[a-z]*.yml")}
    with_template = {Path(template["playbook"]).stem for template in awx.find("job_templates")}
    assert playbooks - with_template == {"undelete_etcd", "recover_aks", "recover_eks", "recover_gke"}


def test_a_survey_asks_for_all_that_its_playbook_takes(awx):
    for template in awx.find("job_templates"):
        options = role_variables(template["playbook"])
        assert set(json.loads(template["extra_vars"])) <= set(options), template["name"]
        assert bool(questions(template)) is template["survey_enabled"]
        if template["survey_enabled"]:
            assert set(questions(template)) == set(options) - NOT_ASKED, template["name"]
        for name, question in questions(template).items():
            if "choices" in options[name]:
                assert set(question["choices"]) == set(options[name]["choices"]), (template["name"], name)
    recover, workflow = (questions(template_of(awx, name)) for name in ("recover", "recover with approval"))
    assert set(workflow) == set(recover) - {"lifeboat_expect_plan"}


def test_a_launch_needs_only_its_selection_and_gives_no_consent(awx):
    for template in [*awx.find("job_templates"), *awx.find("workflow_job_templates")]:
        size = {"size": "5Gi"} if template["name"] == "lifeboat grow" else {}
        variables = answers(awx, template, **size)
        assert {name for name in variables if variables[name] == "yes"} <= {"lifeboat_snapshot", "lifeboat_keep_data"}
    assert answers(awx, template_of(awx, "teardown"), namespaces="shop")["lifeboat_keep_data"] == "yes"


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("recover", {"cloud": "no", "timeout": 900, "selector": "app=db"}),
        ("recover with approval", {"cloud": "no", "timeout": 900}),
        ("rollback", {"state": "finished", "allow_downtime": "yes"}),
        ("teardown", {"expect_plan": "0123abcd"}),
    ],
)
def test_a_launch_passes_its_variables_on(awx, name, given):
    template = template_of(awx, name)
    defaults = {key: question["default"] for key, question in questions(template).items() if "default" in question}
    wanted = {f"lifeboat_{key}": value for key, value in given.items()}
    assert awx.launch(template, **defaults | wanted) == (defaults | wanted, {})


def test_the_launch_in_the_docs_is_accepted_and_answers_of_other_types_are_not(awx):
    example = (ROOT / "docs/awx.md").read_text().partition("```json")[2].partition("```")[0]
    given, recover = json.loads(example)["extra_vars"], template_of(awx, "recover")
    variables, dropped = awx.launch(recover, **given)
    assert (given.items() <= variables.items(), dropped) == (True, {})
    for wrong in ({"lifeboat_allow_downtime": True}, {"lifeboat_namespaces": ["shop"]}, {"lifeboat_timeout": "900"}):
        with pytest.raises(Rejected):
            awx.launch(recover, **given | wrong)


class Job(NamedTuple):
    status: str
    artifacts: dict
    events: list

    @property
    def text(self):
        return " ".join(" ".join(event.get("stdout", "") for event in self.events).split())


@pytest.fixture
def launch(lab, tmp_path):
    """Runs a job template as AWX does: sent to a worker that has no kubeconfig, with only a credential's variables."""
    project = copy_of_project(tmp_path / "private" / "project")
    credential = {
        "K8S_AUTH_HOST": lab.server,
        "K8S_AUTH_API_KEY": lab.token,
        "K8S_AUTH_VERIFY_SSL": "True",
        "K8S_AUTH_SSL_CA_CERT": str(lab.ca_cert),
    }

    def run(template, variables, injected=None, secrets=()):
        folder, home = project.parent, Path(tempfile.mkdtemp(dir=tmp_path))
        (folder / "env").mkdir(exist_ok=True)
        (folder / "env/envvars").write_text(json.dumps(credential | (injected or {})))
        (folder / "env/extravars").write_text(json.dumps(yaml.safe_load(template["extra_vars"]) | variables))
        (folder / "env/cmdline").write_text("-vvvv --check --diff" if template["job_type"] == "check" else "-vvvv")
        stream = b""
        for stage in (
            ["transmit", folder, "-p", template["playbook"]],
            ["worker", "--private-data-dir", home / "worker"],
            ["process", home / "results", "--ident", "job"],
        ):
            env = fresh_environment(home, KUBECONFIG=None)
            command = ["ansible-runner", *map(str, stage)]
            ended = subprocess.run(command, input=stream, capture_output=True, env=env, cwd=home, check=False)
            assert b"Traceback" not in ended.stderr, ended.stderr.decode()
            sent, stream = stream, ended.stdout
        events = [json.loads(path.read_text()) for path in (home / "results").rglob("job_events/*.json")]
        events.sort(key=lambda event: event["counter"])
        for secret in (lab.token, *secrets):
            assert secret not in json.dumps(events)
        statuses = [json.loads(line)["status"] for line in sent.splitlines() if line.startswith(b'{"status"')]
        [stats] = [event for event in events if event["event"] == "playbook_on_stats"]
        return Job(statuses[-1], stats["event_data"]["artifact_data"], events)

    return run


@pytest.mark.full
def test_the_workflow_repairs_what_was_approved_and_nothing_else(lab, space, awx, launch):
    first, second = lab.claim(space, "first"), lab.claim(space, "second")
    lab.deployment(space, "db", first, hold=5)
    lab.api.delete("pvc", first.name, space)
    steps = workflow_templates(awx)
    workflow = template_of(awx, "recover with approval")
    survey = answers(awx, workflow, namespaces=f" {space} \r\n\r\n", allow_downtime="yes")

    diagnosis = launch(steps["diagnose"], survey)
    assert diagnosis.artifacts["k8s_recovery"]["localhost"]["findings"]["pvc_terminating"] == 1
    mark = lab.mark()
    plan = launch(steps["plan"], diagnosis.artifacts | survey)
    assert (diagnosis.status, plan.status, lab.writes(mark)) == ("successful", "successful", [])

    lab.api.delete("pv", second.volume)
    refused = launch(steps["recover"], plan.artifacts | survey)
    assert (refused.status, "The targets have changed" in refused.text) == ("failed", True)
    assert lab.api.get("pvc", first.name, space)["metadata"]["uid"] == first.uid
    assert lab.api.get("pv", second.volume)["spec"]["persistentVolumeReclaimPolicy"] == "Retain"

    repair = launch(steps["recover"], launch(steps["plan"], survey).artifacts | survey)
    assert repair.status == "successful", repair.text
    assert repair.artifacts["k8s_recovery"]["localhost"]["operation"]
    for claim in (first, second):
        assert "deletionTimestamp" not in lab.api.get("pv", claim.volume)["metadata"]
        assert lab.content(space, claim.name) == claim.content
    progress = next(event for event in repair.events if "[localhost] Waiting for" in event.get("stdout", ""))
    outcome = next(event for event in repair.events if "changed: [localhost]" in event.get("stdout", ""))
    assert progress["counter"] < outcome["counter"]


def test_the_cloud_credentials_of_awx_suffice_and_stay_secret(lab, space, awx, launch):
    claims = [lab.claim(space, kind, kind) for kind in ("ebs", "gce", "azure")]
    clouds = lab.clouds
    injected = clouds.aws.env | clouds.gcp.service_account_env | clouds.azure.env
    # AWX injects no region. What remains beside its variables leads to the simulators.
    del injected["AWS_REGION"], injected["AWS_DEFAULT_REGION"]
    key = json.loads(Path(injected["GCP_SERVICE_ACCOUNT_FILE"]).read_text())["private_key"].splitlines()[1]
    template = template_of(awx, "protect")

    secrets = [injected["AWS_SECRET_ACCESS_KEY"], injected["AZURE_SECRET"], key]
    job = launch(template, answers(awx, template, namespaces=space), injected, secrets)

    assert job.status == "successful", job.text
    assert {each.content for cloud in clouds for each in cloud.snapshots()} == {claim.content for claim in claims}


@pytest.mark.full
@pytest.mark.parametrize("name", ["unstick", "teardown"])
def test_a_deletion_template(lab, space, awx, launch, name):
    metadata = {"name": "held", "finalizers": ["example.com/gone"]}
    lab.api.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}, space)
    lab.api.delete("namespace", space)
    template = template_of(awx, name) | {"job_type": "run"}

    job = launch(template, answers(awx, template, namespaces=space, grace_seconds=0))

    assert (job.status, job.artifacts["k8s_recovery"]["localhost"]["changed"]) == ("successful", True), job.text
    assert lab.api.get("namespace", space) is None


def test_secrets_in_variables_stay_hidden_when_an_option_is_rejected(lab, launch):
    template = {"playbook": "playbooks/recover.yml", "job_type": "run", "extra_vars": "lifeboat_all: true"}
    variables = {
        "lifeboat_kubeconfig": lab.kubeconfig.read_text(),
        "lifeboat_aws": {"access_key": "id", "secret_key": "hush-aws"},
        "lifeboat_connection": {"proxy": "http://dana:hush-proxy@127.0.0.1:1", "validate_certs": "perhaps"},
    }
    job = launch(template, variables, secrets=["hush-aws", "hush-proxy"])
    assert (job.status, "validate_certs" in job.text) == ("failed", True)
