"""A local module runs straight from the collection, and any other through Ansible's packing. Both behave alike."""

import sys

import pytest


@pytest.mark.parametrize("packed", [False, True], ids=["direct", "packed"])
def test_environment_check_diff_warnings_and_secrets(lab, space, packed):
    claim = lab.claim(space, "data")
    options = {"kubeconfig": lab.kubeconfig.read_text(), "claims": [claim.ref]}
    route = {"delegate_to": "localhost", "vars": {"ansible_python_interpreter": sys.executable}} if packed else {}
    tasks = [
        {"lifeboat.k8s.k8s_pv_retain": options | {"validate_certs": True, "verify_ssl": True}, **route},
        {"lifeboat.k8s.k8s_pv_retain": options, "environment": {"K8S_AUTH_CONTEXT": "lba"}, **route},
    ]

    run = lab.tasks(tasks, check=True, diff=True, args=["-vvvv"])

    assert ("AnsiballZ" in run.stdout) is packed
    assert (run[0]["changed"], lab.writes(run)) == (True, [])
    assert f"PersistentVolume {claim.volume}: " in run.stdout
    assert "[WARNING]: Both option validate_certs and its alias verify_ssl are set." in run.stdout
    assert (run[1]["failed"], "no context named lba" in run[1]["msg"]) == (True, True)
    assert lab.token not in run.stdout
    assert "Traceback" not in run.stdout
