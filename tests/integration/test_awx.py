"""What awx/setup.yml asks of AWX, and its jobs under ansible-runner, AWX's engine. No AWX server is run."""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml
from awx_setup import assert_fit_for_awx_awx, calls_of
from project import copy_of_project, fresh_environment

from lab.environment import ROOT


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    home = tmp_path_factory.mktemp("awx")
    return calls_of(ROOT / "awx/setup.yml", home, fresh_environment(home))


def named(calls, module, key="name"):
    return {options[key]: options for name, options in calls if name == module}


def role_variables(playbook):
    role = yaml.safe_load((ROOT / playbook).read_text())[0]["vars"]["__lifeboat_role"]
    specs = yaml.safe_load((ROOT / "roles" / role / "meta/argument_specs.yml").read_text())
    return set(specs["argument_specs"]["main"]["options"])


def questions(template):
    return template.get("survey_spec", {}).get("spec", [])


def workflow_templates(calls):
    """The workflow's steps in order: a job template's options, or None for the approval."""
    nodes, templates = named(calls, "workflow_job_template_node", "identifier"), named(calls, "job_template")
    steps, following = {}, ["diagnose"]
    while following:
        node = nodes[following[0]]
        steps[node["identifier"]] = None if "approval_node" in node else templates[node["unified_job_template"]]
        following = node.get("success_nodes")
    return steps


def test_the_definitions_fit_the_argument_specs_of_awx_awx(calls):
    assert_fit_for_awx_awx(calls)


def test_every_playbook_that_needs_no_files_has_a_template(calls):
    playbooks = {path.stem for path in ROOT.glob("playbooks/[a-z]*.yml")}
    with_template = {Path(template["playbook"]).stem for template in named(calls, "job_template").values()}
    assert playbooks - with_template == {"undelete_etcd", "recover_aks", "recover_eks", "recover_gke"}


def test_surveys_ask_only_for_variables_of_the_role(calls):
    templates = named(calls, "job_template")
    for template in templates.values():
        asked = {question["variable"] for question in questions(template)}
        assert asked | set(template["extra_vars"]) <= role_variables(template["playbook"]), template["name"]
        assert bool(asked) is template["survey_enabled"]
    [workflow] = named(calls, "workflow_job_template").values()
    steps = workflow_templates(calls)
    assert list(steps) == ["diagnose", "plan", "approval", "recover"]
    assert {question["variable"] for question in questions(workflow)} < role_variables(steps["recover"]["playbook"])
    scheduled = {
        templates[schedule["unified_job_template"]]["playbook"]: schedule.get("enabled", True)
        for schedule in named(calls, "schedule").values()
    }
    assert scheduled == {"playbooks/diagnose.yml": True, "playbooks/protect.yml": False}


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
        (folder / "env/extravars").write_text(json.dumps(template["extra_vars"] | variables))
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


def answers(template, **given):
    """What a survey sends: defaults, and an empty text for each question that was skipped."""
    defaults = {question["variable"]: question.get("default", "") for question in questions(template)}
    return defaults | {f"lifeboat_{name}": value for name, value in given.items()}


@pytest.mark.full
def test_the_workflow_repairs_what_was_approved_and_nothing_else(lab, space, calls, launch):
    first, second = lab.claim(space, "first"), lab.claim(space, "second")
    lab.deployment(space, "db", first, hold=5)
    lab.api.delete("pvc", first.name, space)
    steps = workflow_templates(calls)
    [workflow] = named(calls, "workflow_job_template").values()
    survey = answers(workflow, namespaces=f" {space} \r\n\r\n", allow_downtime="Yes")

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


def test_the_cloud_credentials_of_awx_suffice_and_stay_secret(lab, space, calls, launch):
    claims = [lab.claim(space, kind, kind) for kind in ("ebs", "gce", "azure")]
    clouds = lab.clouds
    injected = clouds.aws.env | clouds.gcp.service_account_env | clouds.azure.env
    # AWX injects no region. What remains beside its variables leads to the simulators.
    del injected["AWS_REGION"], injected["AWS_DEFAULT_REGION"]
    key = json.loads(Path(injected["GCP_SERVICE_ACCOUNT_FILE"]).read_text())["private_key"].splitlines()[1]
    template = named(calls, "job_template")["lifeboat protect"]

    secrets = [injected["AWS_SECRET_ACCESS_KEY"], injected["AZURE_SECRET"], key]
    job = launch(template, answers(template, namespaces=space), injected, secrets)

    assert job.status == "successful", job.text
    assert {each.content for cloud in clouds for each in cloud.snapshots()} == {claim.content for claim in claims}


@pytest.mark.full
@pytest.mark.parametrize("name", ["unstick", "teardown"])
def test_a_deletion_template(lab, space, calls, launch, name):
    metadata = {"name": "held", "finalizers": ["example.com/gone"]}
    lab.api.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}, space)
    lab.api.delete("namespace", space)
    template = named(calls, "job_template")[f"lifeboat {name}"] | {"job_type": "run"}

    job = launch(template, answers(template, namespaces=space, grace_seconds="0"))

    assert (job.status, job.artifacts["k8s_recovery"]["localhost"]["changed"]) == ("successful", True), job.text
    assert lab.api.get("namespace", space) is None


def test_secrets_in_variables_stay_hidden_when_an_option_is_rejected(lab, launch):
    template = {"playbook": "playbooks/recover.yml", "job_type": "run", "extra_vars": {"lifeboat_all": True}}
    variables = {
        "lifeboat_kubeconfig": lab.kubeconfig.read_text(),
        "lifeboat_aws": {"access_key": "id", "secret_key": "hush-aws"},
        "lifeboat_connection": {"proxy": "http://dana:hush-proxy@127.0.0.1:1", "validate_certs": "perhaps"},
    }
    job = launch(template, variables, secrets=["hush-aws", "hush-proxy"])
    assert (job.status, "validate_certs" in job.text) == ("failed", True)
