"""awx/setup.yml in an AWX that has something already. To be quick, each run makes only a few templates."""

import json

import pytest
import yaml
from awx_setup import PROJECT_URL, new_awx, run_setup, set_up

from lab.environment import ROOT

DEFINITIONS = yaml.safe_load((ROOT / "awx/definitions.yml").read_text())


@pytest.fixture
def awx():
    return new_awx()


def only(*names, playbook="diagnose"):
    """The settings for a set-up with these templates, and no steps in its workflow."""
    shipped = {"nightly": next(each for each in DEFINITIONS["awx_job_templates"] if each["name"] == "nightly")}
    templates = [shipped.get(name, {"name": name, "description": "", "playbook": playbook}) for name in names]
    return {"awx_job_templates": templates, "awx_workflow": []}


def aim_of(awx, name):
    """All that decides which cluster a template's jobs work on."""
    template = awx.one("job_templates", name=f"lifeboat {name}")
    credentials = sorted(awx.items[each]["name"] for each in template["credentials"])
    return credentials, awx.items[template["inventory"]]["name"], json.loads(template["extra_vars"])


def own_project(folder, *playbooks):
    (folder / "playbooks").mkdir(parents=True, exist_ok=True)
    for name in playbooks:
        (folder / f"playbooks/{name}.yml").write_text(f"- ansible.builtin.import_playbook: lifeboat.k8s.{name}\n")
    return folder


def test_a_second_run_keeps_what_it_is_not_told_and_a_new_template_gets_the_same_cluster(awx, tmp_path):
    fleet, daily = {"lifeboat_hosts": "all"}, "DTSTART:20250101T000000Z RRULE:FREQ=DAILY;INTERVAL=1"
    given = {"awx_credentials": ["prod"], "awx_inventory": "fleet", "awx_extra_vars": fleet, "awx_schedule": daily}
    set_up(awx, tmp_path, **only("watch", "recover"), **given)
    reader = awx.one("credentials", name="reader")["id"]
    awx.one("job_templates", name="lifeboat watch").update(credentials=[reader], extra_vars="---\nlifeboat_cloud: no\n")
    awx.one("execution_environments")["pull"] = "always"

    set_up(awx, tmp_path, **only("watch", "recover", "added"))

    assert aim_of(awx, "recover") == aim_of(awx, "added") == (["prod"], "fleet", fleet)
    assert aim_of(awx, "watch") == (["reader"], "fleet", {"lifeboat_cloud": False})
    assert awx.one("schedules", name="lifeboat watch")["rrule"] == daily
    assert awx.one("execution_environments")["pull"] == "always"
    assert awx.one("inventories")["name"] == "fleet"


def test_a_set_up_that_failed_at_the_approval_is_finished_without_duplicates(awx, tmp_path):
    own = {"organization": awx.one("organizations")["id"]}
    environment = awx.add("execution_environments", name="lifeboat", image="lifeboat-ee", pull="missing", **own)
    project = awx.add("projects", name="lifeboat", scm_url=PROJECT_URL, default_environment=environment["id"], **own)
    uses = {"project": project["id"], "inventory": awx.add("inventories", name="lifeboat", **own)["id"]}
    prod = awx.one("credentials", name="prod")["id"]
    recover = awx.add("job_templates", name="lifeboat workflow recover", credentials=[prod], **uses, **own)
    workflow = {
        "workflow_job_template": awx.add("workflow_job_templates", name="lifeboat recover with approval", **own)["id"]
    }
    approval = awx.add("workflow_approval_templates", name="Approve the plan")
    nodes = "workflow_job_template_nodes"
    last = awx.add(nodes, identifier="recover", unified_job_template=recover["id"], **workflow)
    awx.add(nodes, identifier="approval", unified_job_template=approval["id"], success_nodes=[last["id"]], **workflow)
    templates = only("watch", "workflow diagnose", "workflow plan", "workflow recover")["awx_job_templates"]

    set_up(awx, tmp_path, awx_job_templates=templates)

    for endpoint in ("execution_environments", "projects", "inventories", "workflow_job_templates"):
        assert len(awx.find(endpoint)) == 1
    assert awx.find("workflow_approval_templates") == [approval]
    assert [aim_of(awx, template["name"])[:2] for template in templates] == [(["prod"], "lifeboat")] * 4
    links = {
        node["identifier"]: [awx.items[n]["identifier"] for n in node["success_nodes"]] for node in awx.find(nodes)
    }
    assert links == {"diagnose": ["plan"], "plan": ["approval"], "approval": ["recover"], "recover": []}
    assert "changed=0" in set_up(awx, tmp_path, awx_job_templates=templates)


def test_each_run_syncs_the_project(awx, tmp_path):
    del awx.repositories[PROJECT_URL]
    assert "Project update failed" in run_setup(awx, tmp_path, **only("watch")).stdout
    awx.repositories[PROJECT_URL] = own_project(tmp_path / "project", "diagnose")

    set_up(awx, tmp_path, **only("watch"))

    assert awx.one("job_templates")["playbook"] == "playbooks/diagnose.yml"


@pytest.mark.full
def test_a_playbook_that_was_pushed_since_gets_its_template(awx, tmp_path):
    awx.repositories[PROJECT_URL] = own_project(tmp_path / "project", "diagnose")
    set_up(awx, tmp_path, **only("watch"))
    own_project(tmp_path / "project", "protect")

    set_up(awx, tmp_path, **only("watch", playbook="protect"))

    assert awx.one("job_templates")["playbook"] == "playbooks/protect.yml"


def test_a_second_organization_gets_its_own_of_everything(awx, tmp_path):
    settings = only("watch", "nightly") | {"awx_credentials": ["prod"]}
    set_up(awx, tmp_path, awx_nightly={"lifeboat_all": True}, **settings)
    first = json.loads(json.dumps(list(awx.items.values())))
    # It has no Galaxy credential, which a project that holds the collection does not need.
    team = awx.add("organizations", name="Team")["id"]
    awx.add("credentials", name="prod", organization=team)
    for owner in (team, awx.one("organizations", name="Default")["id"]):
        awx.add("credentials", name="git", kind="scm", organization=owner)

    set_up(awx, tmp_path, awx_organization="Team", awx_image="other", awx_project_credential="git", **settings)

    assert [awx.items[item["id"]] for item in first] == first
    project, nightly = (
        awx.one("projects", organization=team),
        awx.one("job_templates", name="lifeboat nightly", organization=team),
    )
    used = [project["default_environment"], project["credential"], nightly["inventory"], *nightly["credentials"]]
    assert [awx.items[each]["organization"] for each in used] == [team] * 4
    schedule = awx.one("schedules", unified_job_template=nightly["id"])
    assert (schedule["enabled"], "FREQ=DAILY" in schedule["rrule"]) == (False, True)


def test_a_project_that_only_requires_the_collection_needs_a_galaxy_credential(awx, tmp_path):
    awx.repositories[PROJECT_URL] = own_project(tmp_path / "project", "diagnose")
    awx.one("organizations")["galaxy_credentials"] = []

    ended = run_setup(awx, tmp_path, **only("watch"))

    assert (ended.returncode, awx.find("job_templates")) == (2, [])
    assert "Add one, such as Ansible Galaxy, to the organization Default" in ended.stdout


@pytest.mark.full
def test_a_second_run_changes_what_it_is_told(awx, tmp_path):
    set_up(awx, tmp_path, **only("watch"), awx_credentials=["prod"], awx_extra_vars={"lifeboat_hosts": "all"})
    set_up(awx, tmp_path, **only("watch"), awx_credentials="personal, reader", awx_inventory="other", awx_extra_vars={})
    assert aim_of(awx, "watch") == (["personal", "reader"], "other", {})


@pytest.mark.full
def test_a_prefix_takes_no_credential_from_a_longer_one(awx, tmp_path):
    set_up(awx, tmp_path, **only("watch"), awx_prefix="lifeboat europe", awx_credentials=["prod"])
    set_up(awx, tmp_path, **only("watch"))
    assert aim_of(awx, "watch")[0] == []


@pytest.mark.full
def test_the_nightly_snapshots_stay_as_they_were_turned_on(awx, tmp_path):
    chosen = {"lifeboat_namespaces": ["shop"], "lifeboat_keep_last": 30}
    hourly, both = "DTSTART:20250101T000000Z RRULE:FREQ=HOURLY;INTERVAL=1", only("watch", "nightly")
    set_up(awx, tmp_path, **both, awx_credentials=["prod"], awx_nightly=chosen, awx_nightly_schedule=hourly)

    set_up(awx, tmp_path, **both, awx_extra_vars={"lifeboat_hosts": "all"})

    schedule = awx.one("schedules", name="lifeboat nightly")
    assert (schedule["enabled"], schedule["rrule"]) == (True, hourly)
    assert aim_of(awx, "nightly")[2] == chosen | {"lifeboat_hosts": "all"}
    set_up(awx, tmp_path, **both, awx_nightly={"lifeboat_all": True})
    assert aim_of(awx, "nightly")[2] == {"lifeboat_all": True, "lifeboat_keep_last": 7, "lifeboat_hosts": "all"}
