"""The main playbooks on ansible-core 2.16, whose templating trusts all text, and what an older Python is told."""

import json
import os
import re

import pytest
from project import prepared

from in_process import done
from lab.environment import ROOT
from repairs import assert_healthy

TEMPLATE = "{{ 6 * 7 }} {% if true %}x{% endif %}"


@pytest.fixture
def on_2_16(lab):
    def run(playbook, **options):
        env = {"PATH": f"{prepared('ansible-2.16') / 'bin'}{os.pathsep}{os.environ['PATH']}"}
        ended = lab.playbook(playbook, env=env, args=["-vv", *options.pop("args", ())], **options)
        assert "[core 2.16." in ended.stdout
        # Late 2.16 releases warn of their own task, which checks any role's arguments.
        assert not re.search(r"WARNING\]: (?!Using a mapping for `action`)", ended.stdout), ended.stdout
        assert "42 x" not in ended.stdout + json.dumps(ended.report)
        return ended

    return run


def test_diagnose_protect_recover_and_rollback(lab, space, on_2_16, tmp_path):
    claim = lab.claim(space, "data", extra={"metadata": {"annotations": {"note": TEMPLATE}}})
    lab.pod(space, "db", claim)
    lab.api.delete("pv", claim.volume)
    (tmp_path / "imported.yml").write_text("- debug: {msg: 'Hook for {{ lifeboat_affected | length }}'}")
    (hook := tmp_path / "hook.yml").write_text("- import_tasks: imported.yml")

    assert on_2_16("diagnose", lifeboat_namespaces=space, lifeboat_fail_on="critical").rc == 2
    check = on_2_16("recover", check=True, diff=True, lifeboat_namespaces=space).succeeded()
    assert (check.report["changed"], lab.writes(check)) == (True, [])
    run = on_2_16("recover", lifeboat_namespaces=space, lifeboat_before_snapshot=hook).succeeded()

    assert "Hook for 1" in run.stdout
    assert_healthy(lab, [claim], same_uid=True)
    assert lab.api.get("pv", claim.volume)["metadata"]["annotations"]["note"] == TEMPLATE
    assert done(on_2_16("protect", lifeboat_namespaces=space).succeeded().report, "checkpoint") == [space]
    assert run.report["operation"] in on_2_16("rollback").succeeded().stdout


def test_rebuild_teardown_and_unstick(lab, space, on_2_16, tmp_path):
    manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "held"}, "data": {"text": TEMPLATE}}
    (path := tmp_path / "app.json").write_text(json.dumps(manifest))
    variables = {"lifeboat_namespaces": space, "lifeboat_grace_seconds": 0}

    on_2_16("rebuild", lifeboat_manifests=path, **variables).succeeded()
    assert lab.api.get("configmap", "held", space)["data"] == manifest["data"]
    assert on_2_16("teardown", check=True, lifeboat_manifests=path, **variables).succeeded().report["changed"]
    lab.api.patch("configmap", "held", {"metadata": {"finalizers": ["example.com/gone"]}}, space)
    lab.api.delete("namespace", space)
    on_2_16("unstick", **variables).succeeded()
    assert lab.api.get("namespace", space) is None


def test_text_from_the_cluster_stays_text_through_a_chain_a_hook_and_a_fleet(lab, space, on_2_16, tmp_path):
    claim = lab.claim(space, "data")
    lab.pod(space, "db", claim)
    lab.api.delete("pv", claim.volume)
    hook = [
        {"debug": {"msg": "The hook saw {{ lifeboat_result.msg }}"}},
        {"fail": {"msg": "{{ lifeboat_result.msg }}"}},
    ]
    (tmp_path / "hook.yml").write_text(json.dumps(hook))

    with lab.proxy() as proxy:
        denial = {"kind": "Status", "message": f"denied: {TEMPLATE}", "reason": "Forbidden"}
        proxy.answer(lambda request: request.method == "PATCH", 403, {}, denial, times=None)
        hosts = {name: {"lifeboat_kubeconfig": str(proxy.env["KUBECONFIG"])} for name in ("eu", "us")}
        (inventory := tmp_path / "fleet.json").write_text(json.dumps({"fleet": {"hosts": hosts}}))
        variables = {"lifeboat_hosts": "fleet", "lifeboat_before_snapshot": tmp_path / "hook.yml"}
        run = on_2_16("recover", args=["-i", inventory], lifeboat_namespaces=space, **variables)

    assert run.failed == 2
    assert re.search(f"The hook saw .*{re.escape(TEMPLATE)}", run.stdout)
    assert "Fleet: 2 clusters, 2 failed" in run.stdout
    report = json.loads((run.home / "report-eu.json").read_text())
    assert (TEMPLATE in report["errors"][0], "42 x" in json.dumps(report)) == (True, False)


def test_every_role_declares_the_version_that_the_collection_does():
    assert 'requires_ansible: ">=2.16.0"' in (ROOT / "meta/runtime.yml").read_text()
    assert [path for path in ROOT.glob("roles/*/meta/main.yml") if '"2.16"' not in path.read_text()] == []


def test_an_older_python_on_the_controller_is_told_the_version(lab):
    run = lab.playbook("recover", env={"PATH": prepared("python-3.9") / "bin"})
    assert run.rc != 0
    assert re.fullmatch(r"lifeboat.k8s needs Python 3.11 or newer, but \S+ is 3\.9\.\d+\.", run.stdout.splitlines()[-1])


def test_an_older_python_on_the_host_is_told_the_version(lab):
    run = lab.playbook("diagnose", ansible_python_interpreter=prepared("python-3.9") / "bin/python")
    [error] = run.report["errors"]
    assert re.fullmatch(r"lifeboat.k8s needs Python 3.11 or newer, but \S+ is 3\.9\.\d+\.", error)
    assert "Traceback" not in run.stdout
