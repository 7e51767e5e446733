"""Variables through the real playbooks. tests/unit/collection/test_variables.py has the many forms."""

import yaml

from lab.environment import ROOT


def test_every_variable_may_be_an_empty_answer(lab, space):
    claim = lab.claim(space, "data")
    lab.api.delete("pv", claim.volume)
    specs = yaml.safe_load((ROOT / "roles/pv_rebind/meta/argument_specs.yml").read_text())
    answers = dict.fromkeys([*specs["argument_specs"]["main"]["options"], "lifeboat_hosts"], "")
    answers |= {"lifeboat_claims": f" {claim.ref} ,\r\n\r\n", "lifeboat_cloud": "No ", "lifeboat_timeout": " 200"}

    assert lab.playbook("recover", **answers).succeeded().changed == 2  # Retain, and the repair.
    assert "deletionTimestamp" not in lab.api.get("pv", claim.volume)["metadata"]


def test_teardown_refuses_a_selection_that_it_would_ignore(lab, space):
    run = lab.playbook("teardown", lifeboat_namespaces=space, lifeboat_selector="app=cache")
    assert run.rc == 2
    assert "does not select by lifeboat_selector" in run.report["errors"][0]
    assert lab.requests(run) == []
