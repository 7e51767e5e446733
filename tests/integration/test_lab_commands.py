"""`make lab-up`, `lab-stage` and `lab-down`, and labs with other options."""

import os
import re
import socket
import subprocess
import sys

import pytest

from lab import ApiError, LabError, binaries, incidents, wait_until
from lab.api import Api
from lab.environment import ROOT
from lab.overview import state_of


def python(*arguments):
    return [sys.executable, *map(str, arguments)]


def lab_environment():
    return os.environ | {"PYTHONPATH": f"{os.environ['PYTHONPATH']}{os.pathsep}{ROOT}"}


def command(*arguments):
    return subprocess.run(python("-m", "lab", *arguments), env=lab_environment(), capture_output=True, text=True)


def is_listening(url):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", int(url.rpartition(":")[2]))) == 0


@pytest.mark.parametrize(
    ("name", "claim_state", "volume_states"),
    [
        ("deleted-volumes", "Bound", {"Terminating"}),
        ("deleted-claims", "Terminating", {"Bound"}),
        ("deleted-both", "Terminating", {"Terminating"}),
        ("released-volume", "Pending", {"Released"}),
        ("lost-claim", "Lost", {"Pending", "Available"}),
    ],
)
def test_incidents_are_staged_with_their_data_still_there(lab, space, name, claim_state, volume_states):
    assert f"lifeboat_namespaces={space}" in incidents.load(name).stage(lab, space)
    claims = lab.api.list("pvc", space)
    assert {state_of(claim) for claim in claims} == {claim_state}
    for claim in claims:
        pv = lab.api.get("pv", claim["spec"]["volumeName"])
        assert state_of(pv) in volume_states
        assert lab.disks.read(pv) == f"data of {space}/{claim['metadata']['name']}"


def test_mistakes_name_the_remedy(tmp_path, monkeypatch):
    with pytest.raises(LabError, match=r"(?s)no incident named 'typo'.*deleted-volumes"):
        incidents.load("typo")
    refused = command("--state", tmp_path, "stage", "Lost_Claim")
    assert (refused.returncode, refused.stderr) == (1, "The lab is not running. Start it with `make lab-up`.\n")
    with pytest.raises(LabError, match=r"1\.25, 1\.29, 1\.34"):
        binaries.locate("1.99")
    monkeypatch.setenv("LIFEBOAT_LAB_BIN", str(tmp_path))
    with pytest.raises(LabError, match="lacks etcd"):
        binaries.locate()


def test_a_service_account_may_do_only_what_its_rules_say(lab, space):
    token = lab.service_account(space, [{"apiGroups": [""], "resources": ["namespaces"], "verbs": ["get"]}])
    api = Api(lab.server, lab.ca_cert, token)
    assert api.request("GET", f"/api/v1/namespaces/{space}")["metadata"]["name"] == space
    with pytest.raises(ApiError, match="403"):
        api.request("GET", "/api/v1/persistentvolumes")


@pytest.mark.full
def test_the_oldest_version_runs_with_etcd_tls_and_survives_restarts(new_lab):
    lab = new_lab("1.25", etcd_tls=True, etcd_prefix="/kubernetes.io")
    space = lab.namespace()
    claim = lab.claim(space, "data", "ebs-in-tree", cloud=False)
    lab.restart("apiserver")
    lab.restart("controller-manager")
    lab.restart("scheduler")
    lab.pod(space, "db", claim)
    assert lab.version.startswith("v1.25.")
    assert lab.etcd.endpoint.startswith("https://")
    assert lab.etcd.get(f"/kubernetes.io/persistentvolumes/{claim.volume}").startswith(b"k8s\0")
    assert lab.pod_content(space, "db") == claim.content


def test_a_daemon_dies_with_its_killed_parent(tmp_path):
    script = (
        "import pathlib, sys\n"
        "from lab.processes import Daemon, Port\n"
        "port = Port()\n"
        "serve = f'import socket, time; s = socket.create_server((\"127.0.0.1\", {port.number})); time.sleep(300)'\n"
        "daemon = Daemon([sys.executable, '-c', serve], pathlib.Path(sys.argv[1]))\n"
        "daemon.start()\n"
        "print(port.number, flush=True)\n"
        "input()\n"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(python("-c", script, tmp_path / "log"), env=lab_environment(), **pipes) as parent:
        port = parent.stdout.readline()
        wait_until(lambda: is_listening(port), "the daemon to listen")
        parent.kill()
    assert wait_until(lambda: not is_listening(port), "the daemon to die", 30)


@pytest.mark.full
def test_a_person_can_start_stage_and_stop_a_lab(tmp_path):
    try:
        started = command("--state", tmp_path, "up")
        assert started.returncode == 0, started.stderr
        server = re.search(r"https://[\d.]+:\d+", started.stdout)[0]
        assert server in command("--state", tmp_path, "up").stdout
        staged = command("--state", tmp_path, "stage", "deleted-volumes")
        assert "lifeboat_namespaces=deleted-volumes" in staged.stdout, staged.stderr
        shell = f". {tmp_path / 'env'} && kubectl get pv --cache-dir {tmp_path}"
        assert subprocess.check_output(["sh", "-c", shell], text=True).count("Terminating") == 3
        assert "data of deleted-volumes/data-db-2" in command("--state", tmp_path, "disks").stdout
    finally:
        stopped = command("--state", tmp_path, "down")
    assert stopped.stdout == "The lab is stopped.\n"
    assert not is_listening(server)
