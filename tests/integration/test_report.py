"""The role that ends every playbook, through the real ansible-playbook."""

import json
import shlex

import ansible_runner
import pytest

from lab import environment

HOSTILE = "{{ 6 * 7 }} \x1b[2J<script>alert(1)</script>"


@pytest.fixture(scope="module")
def lab(unused_lab):
    return unused_lab


def failed_volume(lab, name, message):
    """A volume that the real controller leaves Failed, since no plugin can delete an NFS export."""
    reference = {"claimRef": {"namespace": "gone", "name": "gone", "uid": "gone"}}
    lab.volume(name, "nfs", extra={"spec": reference})
    lab.api.wait_for("pv", name, until="Failed")
    lab.api.patch("pv", name, {"status": {"message": message}}, subresource="status")


@pytest.mark.full
def test_each_cluster_of_a_fleet_gets_its_own_file_and_commands_even_on_failure(lab, space, tmp_path):
    failed_volume(lab, space, HOSTILE)
    host = {"ansible_connection": "local", "lifeboat_kubeconfig": str(lab.kubeconfig)}
    (inventory := tmp_path / "fleet.json").write_text(json.dumps({"fleet": {"hosts": {"eu": host, "us": host}}}))
    variables = {"lifeboat_hosts": "fleet", "lifeboat_fail_on": "critical", "lifeboat_report": "night.json"}

    run = lab.playbook("diagnose", check=True, args=["-i", inventory], env={"KUBECONFIG": None}, **variables)

    assert run.failed == 2
    assert run.stdout.count("{{ 6 * 7 }} \\x1b[2J<script>") == 2
    assert "\x1b" not in run.stdout
    for name in ("eu", "us"):
        report = json.loads((run.home / f"night-{name}.json").read_text())
        assert (report["format"], report["succeeded"], report["check_mode"]) == (1, False, True)
        [finding] = report["findings"]
        assert HOSTILE in finding["detail"]
        assert {f"lifeboat_hosts={name}", f"lifeboat_kubeconfig={lab.kubeconfig}", str(inventory)} < set(
            shlex.split(finding["next"])
        )
        assert f"  Next: {finding['next']}\n" in run.stdout


def test_a_module_that_gave_no_report_fails_the_play_with_its_message(lab):
    run = lab.playbook("diagnose", lifeboat_fail_on="sometimes", lifeboat_report="report.md")
    assert run.failed == 1
    assert "No cluster was reached" in run.stdout
    assert "got: sometimes" in (run.home / "report.md").read_text()


def test_a_crash_is_reported_with_its_cause(lab, tmp_path):
    module = "from ansible.module_utils.basic import AnsibleModule\nAnsibleModule({})\nraise ValueError('the cause')\n"
    (tmp_path / "crashing.py").write_text(module)
    crash = {"crashing": {}, "register": "lifeboat_result", "failed_when": False}
    report = {"ansible.builtin.import_role": {"name": "lifeboat.k8s._report"}}
    run = lab.tasks([crash, report], env={"ANSIBLE_LIBRARY": tmp_path})
    assert run.failed == 1
    assert "the cause" in run.report["errors"][0]


def test_a_report_that_cannot_be_written_fails_the_play(lab):
    run = lab.playbook("diagnose", lifeboat_report="report.pdf")
    assert run.failed == 1
    assert "must end in .json, .md or .html" in run.stdout


def test_awx_gets_the_summary_in_its_log_and_the_artifacts_of_a_failed_job(lab, space, tmp_path):
    failed_volume(lab, space, "No deleter")
    (tmp_path / "project").mkdir()
    env = environment.guarded() | lab.env | {"ANSIBLE_COLLECTIONS_PATH": str(environment.ROOT / "collections")}
    job = ansible_runner.run(
        private_data_dir=str(tmp_path),
        playbook="lifeboat.k8s.diagnose",
        extravars={"lifeboat_fail_on": "critical", "lifeboat_namespaces": "", "lifeboat_report": "page.html"},
        envvars=env | {"HOME": str(tmp_path)},
        quiet=True,
    )
    events = list(job.events)
    [artifacts] = [event["event_data"]["artifact_data"] for event in events if event["event"] == "playbook_on_stats"]
    assert job.status == "failed"
    assert list(artifacts) == ["k8s_recovery"]
    assert artifacts["k8s_recovery"]["localhost"]["findings"] == {"pv_failed": 1}
    log = "\n".join(event["stdout"] for event in events)
    assert log.count(f"Next: ansible-playbook lifeboat.k8s.recover -e lifeboat_volumes={space}") == 1
    assert "broken link" in (tmp_path / "project" / "page.html").read_text()


def test_a_repair_shows_what_it_read_back_and_each_refusal_once(lab, space):
    repaired, refused = lab.dynamic_claim(space, "orders"), lab.claim(space, "uploads", policy="Retain")
    lab.deployment(space, "db", repaired)
    lab.deployment(space, "web", refused)
    lab.api.delete("pv", repaired.volume)
    lab.api.delete("pvc", refused.name, space)

    run = lab.playbook("recover", lifeboat_namespaces=space, lifeboat_report="page.html")

    page = (run.home / "page.html").read_text()
    for text in (" ".join(run.stdout.split()), page):
        assert (text.count("This needs downtime"), text.count("The data is safe")) == (1, 1)
        assert text.count(f"volume {repaired.volume} (claim {repaired.ref})") == 2
    [after] = (card for card in page.split("After this run")[1:] if repaired.volume in card.partition("<details>")[0])
    now, _, before = after.partition("</section>")[0].partition("<details>")
    assert ("Reclaim policy: Retain" in now, "broken link" in now, "broken link" in before) == (True, False, True)
