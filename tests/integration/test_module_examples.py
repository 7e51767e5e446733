"""Every module's EXAMPLES, run as written against a namespace `shop`."""

import shutil

import pytest
import yaml
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from growing import expanding

from ansible_collections.lifeboat.k8s.plugins.modules.pv_etcd_undelete import MODULE as UNDELETE
from ansible_collections.lifeboat.k8s.plugins.plugin_utils.module_docs import module_text
from lab.clouds.builder import left_behind
from lab.environment import ROOT

# The journal's example must be the first to set Retain, and teardown's removes the shop.
FIRST, LAST = "k8s_recovery_journal", "k8s_teardown"


def examples_of(module):
    return yaml.safe_load(module_text(module, "EXAMPLES"))


@pytest.mark.full
def test_the_examples_run(lab, space):
    claims = lab.statefulset(lab.namespace("shop"), "db", kind="ebs", storage_class=expanding(lab, "ebs"))
    lab.clouds.aws.rate_limits = False
    left_behind(lab.clouds.aws, "archive", "data", cluster="production")
    held = {"name": "held", "finalizers": ["example.com/gone"]}
    lab.api.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": held}, lab.namespace("old-shop"))
    lab.api.delete("namespace", "old-shop")
    shutil.copytree(ROOT / "examples", lab.folder / "examples", dirs_exist_ok=True)
    others = {path.stem for path in ROOT.glob("plugins/modules/*.py")} - {FIRST, LAST, UNDELETE.name}
    tasks = [task for module in (FIRST, *sorted(others), LAST) for task in examples_of(module)]

    run = lab.tasks(tasks, lifeboat_report=None).succeeded()

    assert {entry["action"].rpartition(".")[2] for entry in run.results} >= {FIRST, *others, LAST}
    assert lab.api.get("namespace", "old-shop") is None
    assert lab.api.list("pod", "shop") == []
    assert [lab.disks.read(claim.pv) for claim in claims] == [claim.content for claim in claims]


def test_the_etcd_example_has_valid_options():
    """It names a kubeadm node and its files, so it cannot run here."""
    [task] = examples_of(UNDELETE.name)
    checked = ArgumentSpecValidator(UNDELETE.argument_spec).validate(task[f"lifeboat.k8s.{UNDELETE.name}"])
    assert checked.error_messages == []
