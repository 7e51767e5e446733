"""One inventory host for each cluster."""

import json
import os
import re

import pytest

from lab.processes import Port


def inventory(folder, **hosts):
    path = folder / "fleet.json"
    path.write_text(json.dumps({"fleet": {"hosts": hosts}}, default=str))
    return ["-i", path]


@pytest.mark.full
def test_two_clusters_are_repaired_while_a_third_is_down(lab, space, new_lab, tmp_path):
    other, closed = new_lab(), Port()
    other.namespace(space)
    claims = {cluster: cluster.claim(space, "data") for cluster in (lab, other)}
    for cluster, claim in claims.items():
        cluster.pod(space, "db", claim)
        cluster.api.delete("pv", claim.volume)
    hosts = {
        "down": {"lifeboat_kubeconfig": lab.kubeconfig_for(server=f"https://127.0.0.1:{closed.number}")},
        # Each run starts in a new folder inside the lab's.
        "eu": {"lifeboat_kubeconfig": f"../{lab.kubeconfig.name}"},
        "us": {"lifeboat_connection": {"host": other.server, "api_key": other.token, "ca_cert": other.ca_cert}},
        "unnamed": {},
        "misspelt": {"lifeboat_contxt": "lab"},
    }

    run = lab.playbook("recover", args=inventory(tmp_path, **hosts), lifeboat_hosts="fleet", lifeboat_namespaces=space)

    closed.release()
    assert run.rc == 2, run.stdout
    for cluster, claim in claims.items():
        assert "deletionTimestamp" not in cluster.api.get("pv", claim.volume)["metadata"]
        assert cluster.content(space, "data") == claim.content
    assert run.stdout.count("Fleet: ") == 1
    summary = run.stdout[run.stdout.index("Fleet: 5 clusters, 3 failed") : run.stdout.index("PLAY RECAP")]
    rows = dict(re.findall(r"^  (\w+) +(\w+)", summary, re.MULTILINE))
    assert rows == {"eu": "changed", "us": "changed", "down": "FAILED", "unnamed": "FAILED", "misspelt": "FAILED"}
    for cause in ("cannot be reached", "does not say which cluster it is", "Did you mean lifeboat_context?"):
        assert cause in " ".join(summary.split())
    assert "TASK" not in summary


def test_the_summary_comes_when_every_cluster_fails(lab, tmp_path):
    run = lab.playbook("diagnose", args=inventory(tmp_path, eu={}, us={}), lifeboat_hosts=" eu\r\nus,\r\n")
    assert run.rc == 2
    assert "Fleet: 2 clusters, 2 failed" in run.stdout


def test_hosts_that_do_not_exist_fail_the_run(lab, tmp_path):
    fleet = inventory(tmp_path, europe={"lifeboat_context": "lab"}, america={"lifeboat_context": "lab"})
    cases = [
        ("europe,amerca", fleet, "Did you mean america?"),
        ("all", [], "leaves no host"),
        ("", [*fleet, "--limit", "europe"], "within the limit europe"),
    ]
    for hosts, arguments, cause in cases:
        run = lab.playbook("recover", args=arguments, lifeboat_hosts=hosts, lifeboat_all=True)
        assert (run.rc != 0, cause in run.stdout, lab.requests(run)) == (True, True, []), run.stdout


def test_a_machine_is_still_reached_over_ssh(lab, tmp_path):
    ssh = tmp_path / "ssh"
    ssh.write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/calls\nexit 255\n')
    ssh.chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "ANSIBLE_SSH_EXECUTABLE": ssh}
    hosts = {
        "eu": {"lifeboat_context": "lab", "lifeboat_etcd_host": "etcd-node"},
        "bastion": {"ansible_connection": "ssh"},
        "etcd-node": {},
    }
    arguments = inventory(tmp_path, **hosts)

    run = lab.playbook("undelete_etcd", args=arguments, env=env, lifeboat_hosts="eu,bastion", lifeboat_all=True)

    assert run.rc != 0
    assert {"etcd-node", "bastion"} <= set((tmp_path / "calls").read_text().split())
    assert lab.requests(run) == []
    assert "Fleet: 2 clusters, 2 failed" in run.stdout
