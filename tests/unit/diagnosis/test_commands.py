import shlex

import pytest

from ansible_collections.lifeboat.k8s.plugins.module_utils._command import Command
from ansible_collections.lifeboat.k8s.plugins.module_utils._operations.diagnose.commands import aimed


@pytest.mark.parametrize("ending", ["", ".", ", then wait.", ").", "`"])
@pytest.mark.parametrize("value", ["a.b/c,d/e", "it's {{ odd }}"])
def test_a_command_in_a_sentence_gains_the_context_once(ending, value):
    before = f"Run {Command('recover', claims=value)}{ending}"
    after = f"Run {Command('recover', claims=value, context='my prod')}{ending}"
    assert aimed(before, {"context": "my prod"}) == after
    assert aimed(after, {"context": "my prod"}) == after


def test_a_fleet_command_names_its_inventory_and_host():
    command = aimed(str(Command("diagnose")), {"hosts": "eu"}, ["/my fleet/hosts.yml"])
    assert shlex.split(command)[2:] == ["-e", "lifeboat_hosts=eu", "-i", "/my fleet/hosts.yml"]


def test_kubectl_is_aimed_at_the_same_cluster():
    target = {"context": "my prod", "kubeconfig": "/k", "cloud": False}
    command = aimed("kubectl delete pv data", target)
    assert shlex.split(command) == ["kubectl", "--kubeconfig=/k", "--context=my prod", "delete", "pv", "data"]
    assert aimed(command, target) == command


def test_kubectl_takes_several_kubeconfigs_only_from_the_environment():
    command = aimed("kubectl get pv", {"kubeconfig": "/a:/b"})
    assert command == "KUBECONFIG=/a:/b kubectl get pv"
    assert aimed(command, {"kubeconfig": "/a:/b"}) == command
