"""What the tests of the verdict have in common: finding one finding, and doing what it says."""

import contextlib
import re
import shlex

import yaml

from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.transport import Transport
from in_process import call
from lab import wait_until
from lab.errors import LabError

_MODULES = {
    "recover": "pv_rebind",
    "move": "pv_rebind",
    "grow": "pvc_grow",
    "protect": "k8s_pv_retain",
    "unstick": "ns_force_finalize",
    "restore": "pv_rebind",
    "adopt": "pv_adopt",
    "guard": "k8s_deletion_guard",
    "rollback": "k8s_recovery_journal",
}
# The codes whose step the present test has followed. See the marker `follows`.
followed = set()


def diagnose(lab, **options):
    return call("k8s_recovery_info", lab.kubeconfig, **{"cloud": False} | options)


def incidents(lab, **options):
    return [finding for finding in diagnose(lab, **options)["findings"] if finding["severity"] != "advice"]


def found(lab, space, code, words="", **options):
    """The namespace's only incident, once it has this code and these words."""
    return _until(lab, space, [code], words, options)[0]


def assert_clears(lab, space):
    _until(lab, space, [], "", {})


def _until(lab, space, codes, words, options):
    seen = []

    def matches():
        seen[:] = incidents(lab, namespaces=space, **options)
        return [(each["code"], words in each["detail"]) for each in seen] == [(code, True) for code in codes]

    with contextlib.suppress(LabError):
        wait_until(matches, f"the findings {codes}")
        return seen
    raise AssertionError(f"wanted {codes} with {words!r}, and saw {seen}")


def command_in(step):
    """The step itself, or the command that a step for a person ends with; None if it has neither."""
    if step.startswith(("ansible-playbook ", "kubectl ")):
        return step
    quoted = re.search(r"`([^`]+)`$", step)
    return quoted and quoted[1]


def run_step(lab, finding, **more):
    """Run the finding's command: kubectl as it is, and a playbook through its module."""
    program, *words = shlex.split(command_in(finding["next"]))
    if program == "kubectl":
        return lab.kubectl(*words)
    pairs = (word.removeprefix("lifeboat_").split("=", 1) for word in words[2::2])
    options = {name: yaml.safe_load(value) if value in ("true", "false") else value for name, value in pairs}
    options.pop("kubeconfig", None)
    playbook = words[0].removeprefix("lifeboat.k8s.")
    module = "crd_force_delete" if playbook == "unstick" and "crds" in options else _MODULES[playbook]
    own = {"restore": {"from_snapshot": True}, "unstick": {"grace_seconds": 1}}.get(playbook, {})
    result = call(module, lab.kubeconfig, **{"timeout": 120} | own | options | more)
    assert result["succeeded"], result["msg"]
    return result


def follow(lab, finding, look=None, first=lambda: None, **more):
    """Run its command, and see that it is not advised again.

    `look` gives the findings, by default those of the whole cluster. `first` is what the step has a person do before.
    """
    look = look or (lambda: diagnose(lab)["findings"])

    def is_advised():
        return any(all(each[key] == finding[key] for key in ("code", "namespace", "name", "next")) for each in look())

    assert is_advised(), "It must show before the step, or its absence afterwards would prove nothing."
    first()
    result = run_step(lab, finding, **more)
    wait_until(lambda: not is_advised(), f"{finding['code']} to go after: {finding['next']}")
    followed.add(finding["code"])
    return result


def assert_for_a_person(finding, words):
    """The step is a sentence with these words. A command that it ends with only reads."""
    command = command_in(finding["next"])
    assert command is None or (command != finding["next"] and re.match(r"kubectl .*\b(get|describe) ", command))
    assert words in finding["next"]
    followed.add(finding["code"])


def hours_later(monkeypatch):
    """Kubernetes lets no one backdate an object, so the product's clock goes forward instead."""
    now = Transport.now
    monkeypatch.setattr(Transport, "now", lambda transport: now(transport) + 7200)
