"""A run does what was asked or nothing: no part of its command, variables or inventory is passed over in silence."""

import json
import os
import shlex
import subprocess

import pytest
from project import fresh_environment, prepared

from lab.environment import ROOT

FLEET = {"fleet": {"hosts": {"europe": {"lifeboat_context": "lab"}, "web-1": {}}}}


def saved(path, content):
    path.write_text(json.dumps(content, default=str))
    return path


def refusal(lab, run):
    assert run.rc == 2, run.stdout
    assert lab.requests(run) == []
    return run.report["errors"][0]


@pytest.fixture(params=["bare", "ansible-2.16", "ansible-newest"])
def on_each_ansible(request):
    return {"PATH": f"{prepared(request.param) / 'bin'}{os.pathsep}{os.environ['PATH']}"}


@pytest.fixture
def quiet(lab, space):
    """The variables with which `protect` and `recover` succeed on one PVC."""
    lab.claim(space, "data")
    return {"lifeboat_namespaces": space, "lifeboat_snapshot": False}


def test_an_inventory_of_clusters_needs_lifeboat_hosts(lab, space, tmp_path, on_each_ansible):
    arguments = ["-i", saved(tmp_path / "fleet.json", FLEET)]
    run = lab.playbook("teardown", args=arguments, env=on_each_ansible, lifeboat_namespaces=space, lifeboat_hosts="")
    assert "names clusters (europe), but lifeboat_hosts" in refusal(lab, run)


def test_a_shared_kubeconfig_does_not_say_which_cluster(lab, quiet, tmp_path):
    arguments = ["-i", saved(tmp_path / "fleet.json", FLEET)]
    run = lab.playbook("recover", args=arguments, lifeboat_kubeconfig=lab.kubeconfig, **quiet)
    assert "-e lifeboat_hosts=europe" in refusal(lab, run)


def test_lifeboat_hosts_in_the_inventory_comes_too_late(lab, quiet, tmp_path):
    inventory = {"all": {"vars": {"lifeboat_hosts": "fleet", "lifeboat_context": "lab"}, "children": FLEET}}
    run = lab.playbook("protect", args=["-i", saved(tmp_path / "fleet.json", inventory)], **quiet)
    assert "-e lifeboat_hosts=fleet" in refusal(lab, run)


@pytest.mark.parametrize("choice", [{"lifeboat_hosts": "localhost"}, {"lifeboat_context": "lab"}])
def test_the_command_may_name_a_cluster_beside_the_inventorys(lab, quiet, tmp_path, choice):
    lab.playbook("protect", args=["-i", saved(tmp_path / "fleet.json", FLEET)], **quiet, **choice).succeeded()


def test_a_list_that_is_cut_at_a_space_and_the_way_to_write_it(lab, space, on_each_ansible):
    claims = [lab.claim(name, "data") for name in (space, lab.namespace())]
    typed = f"lifeboat_namespaces={space}, {claims[1].ref.partition('/')[0]}"

    said = refusal(lab, lab.playbook("protect", args=["-e", typed], env=on_each_ansible, lifeboat_snapshot=False))

    advice = shlex.split(said.partition("around it: ")[2])
    lab.playbook("protect", args=advice, env=on_each_ansible, lifeboat_snapshot=False).succeeded()
    assert {lab.api.get("pv", each.volume)["spec"]["persistentVolumeReclaimPolicy"] for each in claims} == {"Retain"}


@pytest.mark.parametrize(
    ("playbook", "typed"),
    [
        ("diagnose", ["lifeboat_hosts=localhost, europe"]),
        ("recover", ["lifeboat_all=true lifeboat_selector=app=db, tier=one"]),
        ("protect", ["lifeboat_disks=aws://us-east-1a/vol-1 aws://us-east-1a/vol-2"]),
        ("unstick", ["lifeboat_crds=as.example.com", "lifeboat_crds=bs.example.com"]),
    ],
)
def test_other_values_that_would_be_lost(lab, playbook, typed):
    run = lab.playbook(playbook, args=[word for text in typed for word in ("-e", text)])
    assert refusal(lab, run).startswith(("Ansible cuts the value of lifeboat_", "lifeboat_crds is given twice"))


@pytest.mark.parametrize("state", ["absent", "list"])
def test_protect_takes_no_state(lab, quiet, state):
    assert "protect does not act on lifeboat_state" in refusal(
        lab, lab.playbook("protect", lifeboat_state=state, **quiet)
    )


def test_the_command_that_protect_offers_for_a_state_works(lab, space, quiet, tmp_path):
    said = refusal(lab, lab.playbook("protect", lifeboat_state="list", **quiet))
    command = [*shlex.split(said.rpartition(": ")[2]), "-e", f"lifeboat_state=list lifeboat_namespaces={space}"]
    env = fresh_environment(tmp_path, **lab.env, ANSIBLE_CONFIG=ROOT / "ansible.cfg")
    command += ["-e", f"lifeboat_report={tmp_path}/report.json"]
    subprocess.run(command, env=env, stdin=subprocess.DEVNULL, check=True)
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["succeeded"], report["changed"]) == (True, False)


@pytest.mark.parametrize(
    ("playbook", "typed"),
    [
        ("protect", "lifeboat_reclaim_policy=original"),
        ("recover", "lifeboat_size=200Gi"),
        ("teardown", "lifeboat_snapshot_name=before"),
        ("unstick", "lifeboat_selector=app=db"),
        ("rollback", "lifeboat_operation=20250101-000000-abcdef"),
    ],
)
def test_a_typed_variable_that_the_playbook_does_not_act_on(lab, space, playbook, typed):
    run = lab.playbook(playbook, args=["-e", typed, "-e", f"lifeboat_namespaces={space}"])
    assert refusal(lab, run).startswith(f"{playbook} does not act on lifeboat_")


def test_a_variable_on_the_task_that_includes_a_role(lab, quiet, on_each_ansible):
    task = {"include_role": {"name": "lifeboat.k8s.protect"}, "vars": {"lifeboat_state": "absent"}}
    assert "does not act on lifeboat_state" in refusal(lab, lab.tasks([task], env=on_each_ansible, **quiet))


def test_variables_that_several_playbooks_share(lab, quiet, tmp_path, on_each_ansible):
    shared = {"lifeboat_context": "lab", "lifeboat_size": "1Ti", "lifeboat_to_node": "{{ only_for_move }}"}
    inventory = saved(tmp_path / "hosts.json", {"all": {"vars": shared, "hosts": {"web-1": {}}}})
    in_file = {"lifeboat_manifests": "app/", "lifeboat_keep_data": False, "lifeboat_state": "", "lifeboat_to_csi": "no"}
    arguments = ["-i", inventory, "-e", "lifeboat_allow_downtime=true lifeboat_expect_plan= other=1"]

    run = lab.playbook("protect", args=arguments, env=on_each_ansible, **in_file, **quiet).succeeded()

    assert run.stdout.count("does not act on") == 1
    assert "lifeboat_size is set, but protect does not act on it." in run.stdout


def test_a_playbook_of_the_users_hands_its_variables_to_each_of_ours(lab, quiet, tmp_path):
    path = saved(tmp_path / "both.yml", [{"import_playbook": f"lifeboat.k8s.{name}"} for name in ("protect", "guard")])
    lab.playbook(path, check=True, args=["-e", "lifeboat_state=absent"], **quiet).succeeded()


def test_an_awx_workflow_hands_its_survey_and_artifacts_to_each_job(lab, quiet):
    handed = {"awx_workflow_job_id": 7, "lifeboat_size": "1Ti", "k8s_recovery": {}, "lifeboat_expect_plan": ""}
    lab.playbook("protect", **handed, **quiet).succeeded()


def test_no_link_of_a_chain_takes_another_playbooks_variable(lab, space):
    claim = lab.claim(space, "data")
    lab.api.delete("pv", claim.volume)
    run = lab.playbook("recover", lifeboat_namespaces=space, lifeboat_keep_last="{{ nightly_count }}").succeeded()
    assert run.report["changed"]
