"""`make test-cloud`, aimed at the simulators. The lab's guard is inherited, so it can reach nothing else."""

import re
import subprocess

import pytest

from lab import clouds as simulators
from lab import environment


@pytest.fixture
def servers(tmp_path):
    with simulators.Clouds(tmp_path) as started:
        yield started


def make(servers, name, *more):
    cloud = servers[name]
    settings = [f"CLOUD={name}", f"ZONE={cloud.zones[0]}", f"GROUP={servers.azure.group}", *more]
    command = ["make", "-o", ".venv/.ready", "test-cloud", *settings]
    env = environment.guarded() | servers.env | {"HOME": str(servers.folder)}
    return subprocess.run(command, cwd=environment.ROOT, env=env, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("name", simulators.NAMES)
@pytest.mark.full
def test_the_contract_passes_and_removes_only_what_it_made(servers, name):
    cloud = servers[name]
    bystander = cloud.create_disk(tags={"contract-test-run": "another"})
    its_snapshot = cloud.create_snapshot(bystander)

    ran = make(servers, name, "CONFIRM=yes")

    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert "7 passed" in ran.stdout
    assert sum(request.operation == "create_disk" for request in cloud.writes) == 4
    assert (cloud.disks(), cloud.snapshots()) == ([bystander], [its_snapshot])


def test_without_consent_nothing_is_called(servers):
    ran = make(servers, "aws")
    assert ran.returncode != 0
    assert "CONFIRM=yes" in ran.stdout
    assert servers.aws.requests == []


@pytest.mark.full
def test_what_could_not_be_removed_is_named_and_a_sweep_removes_it(servers):
    aws = servers.aws
    aws.inject("delete_disk", "deny", times=None)
    ran = make(servers, "aws", "CONFIRM=yes")
    assert ran.returncode != 0
    assert aws.disks()

    aws.clear_faults()
    assert make(servers, "aws", "CONFIRM=yes", re.search(r"SWEEP=\w+", ran.stdout)[0]).returncode == 0
    assert (aws.disks(), aws.snapshots()) == ([], [])
