"""The collection as users get it: built, checked as Galaxy checks it, and installed away from the checkout."""

import json
import os
import tarfile

import pytest
from awx_setup import new_awx, set_up
from project import copy_of_project, fresh_environment, output_of, prepared

from lab.environment import ROOT

MOST_BYTES = 1_250_000


@pytest.fixture(scope="module")
def tarball(tmp_path_factory):
    home = tmp_path_factory.mktemp("build")
    output_of("ansible-galaxy", "collection", "build", "--output-path", home, cwd=ROOT, env=fresh_environment(home))
    return next(home.glob("*.tar.gz"))


def environment_of(name, home, **variables):
    return fresh_environment(home, PATH=f"{prepared(name) / 'bin'}{os.pathsep}{os.environ['PATH']}", **variables)


def test_the_tarball_is_lean(tarball):
    with tarfile.open(tarball) as archive:
        names = archive.getnames()
    assert {name.partition("/")[0] for name in names} == {
        *(".ansible-lint", "CHANGELOG.md", "FILES.json", "LICENSE", "MANIFEST.json", "README.md"),
        *("awx", "docs", "examples", "meta", "playbooks", "plugins", "rbac", "roles"),
    }
    assert [name for name in names if "__pycache__" in name] == []
    assert tarball.stat().st_size < MOST_BYTES


# `make lint` runs ansible-lint already, with a stricter profile.
@pytest.mark.parametrize("lint", [False, True])
@pytest.mark.full
def test_galaxy_importer_has_no_complaint(tarball, tmp_path, lint):
    env = environment_of("publishing", tmp_path, GALAXY_IMPORTER_RUN_ANSIBLE_LINT=lint)
    (tmp_path / ".ansible" / "tmp").mkdir(parents=True)
    output = output_of("python", "-m", "galaxy_importer.main", tarball, cwd=tmp_path, env=env)
    assert "Importer processing completed successfully" in output
    assert [line for line in output.splitlines() if line.startswith(("WARNING", "ERROR"))] == []


@pytest.mark.full
def test_antsibull_docs_has_no_complaint(tarball, tmp_path):
    with tarfile.open(tarball) as archive:
        archive.extractall(tmp_path / "collection", filter="data")
    command = ["antsibull-docs", "lint-collection-docs", "--plugin-docs", "--skip-rstcheck", "collection"]
    assert output_of(*command, cwd=tmp_path, env=fresh_environment(tmp_path)) == ""


def test_ansible_builder_reads_the_execution_environment(tmp_path):
    command = ["ansible-builder", "create", "--file", "awx/execution-environment.yml", "--context", tmp_path / "image"]
    output_of(*command, cwd=ROOT, env=environment_of("publishing", tmp_path))
    assert "kubernetes>=" in (tmp_path / "image/_build/requirements.txt").read_text()


def set_up_own_project(project, env):
    """Follow docs/awx.md in an empty folder, and return each job template's playbook."""
    steps = (ROOT / "docs/awx.md").read_text().partition("### A project of your own")[2].split("```")[1]
    output_of("sh", "-ec", steps.removeprefix("sh"), cwd=project, env=env)
    installed = project / ".ansible/collections/ansible_collections/lifeboat/k8s"
    awx = new_awx(project)
    set_up(awx, project, installed, env)
    playbooks = {template["name"]: template["playbook"] for template in awx.find("job_templates")}
    output_of("ansible-playbook", "--syntax-check", *set(playbooks.values()), cwd=project, env=env)
    assert (installed / "awx/../meta/ee-requirements.txt").is_file()
    return playbooks


@pytest.mark.parametrize("source", ["tarball", *(pytest.param(n, marks=pytest.mark.full) for n in ("git", "README"))])
def test_recover_runs_once_installed_with_only_ansible_core_and_kubernetes(lab, space, tarball, tmp_path, source):
    env = environment_of("bare", tmp_path, KUBECONFIG=lab.kubeconfig)
    probe = "import importlib.util as u; print([n for n in ('boto3', 'azure', 'pytest') if u.find_spec(n)])"
    assert output_of("python", "-c", probe, cwd=tmp_path, env=env) == "[]\n"
    address = tarball
    if source == "git":
        clone = copy_of_project(tmp_path / "origin")
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        for words in (["init"], ["add", "."], [*identity, "commit", "-m", "Test"]):
            output_of("git", *words, cwd=clone, env=env)
        address = f"git+file://{clone}"
    if source == "README":
        command = next(line for line in (ROOT / "README.md").read_text().splitlines() if "collection install" in line)
        output_of("sh", "-c", command, cwd=copy_of_project(tmp_path / "clone"), env=env)
        playbook = "lifeboat.k8s.recover"
    else:
        playbook = set_up_own_project(tmp_path, env | {"SOURCE": str(address)})["lifeboat recover"]
    claim = lab.claim(space, "data")
    lab.pod(space, "db", claim)
    lab.api.delete("pv", claim.volume)

    variables = f"lifeboat_namespaces={space} lifeboat_report=report.json"
    output_of("ansible-playbook", playbook, "-e", variables, cwd=tmp_path, env=env)

    assert json.loads((tmp_path / "report.json").read_text())["changed"]
    assert "deletionTimestamp" not in lab.api.get("pv", claim.volume)["metadata"]
    assert lab.content(space, "data") == claim.content
    assert not (tmp_path / ".ansible/collections/ansible_collections/lifeboat/k8s/tests").exists()
