"""`become = true` in the user's ansible.cfg must not lead a playbook to root's cluster."""

from lab.environment import ROOT
from lab.examples import manifest, write

# Stands in for sudo: it changes no user, and only gives the command the kubeconfig that root would have.
SUDO = """#!/bin/sh
while [ "$1" != /bin/sh ]; do shift; done
KUBECONFIG={kubeconfig} exec "$@"
"""
CONFIG = """[defaults]
collections_path = {collections}
[privilege_escalation]
become = true
become_exe = {sudo}
become_allow_same_user = true
"""


def test_teardown_stays_on_the_users_own_context(lab, space, tmp_path):
    settings, sudo, config = manifest("ConfigMap", "settings", space), tmp_path / "sudo", tmp_path / "ansible.cfg"
    lab.api.create(settings)
    with lab.proxy() as roots_cluster:
        sudo.write_text(SUDO.format(kubeconfig=roots_cluster.kubeconfig))
        sudo.chmod(0o755)
        config.write_text(CONFIG.format(collections=ROOT / "collections", sudo=sudo))

        path = write(tmp_path / "app.yaml", settings)
        run = lab.playbook("teardown", env={"ANSIBLE_CONFIG": config}, lifeboat_manifests=path)

    assert [request.path for request in roots_cluster.requests] == []
    run.succeeded()
    assert lab.api.get("configmap", "settings", space) is None
