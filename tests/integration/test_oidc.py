"""The oidc provider shares one kubeconfig with the real kubectl, on an API server that checks the tokens."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from issuer import CLIENT, running_issuer

from in_process import call
from lab import Lab, binaries
from lab.waiting import wait_until


@pytest.fixture(scope="module")
def issuer(tmp_path_factory):
    with running_issuer(tmp_path_factory.mktemp("issuer")) as running:
        yield running


@pytest.fixture(scope="module")
def cluster(issuer):
    flags = {"issuer-url": issuer.url, "client-id": CLIENT, "ca-file": issuer.ca, "groups-claim": "groups"}
    with Lab(apiserver_flags=[f"--oidc-{name}={value}" for name, value in flags.items()]) as lab:
        asks = ["--token", issuer.id_token(600), "--server", lab.server, "--certificate-authority", lab.ca_cert]
        wait_until(lambda: kubectl(os.devnull, *asks).returncode == 0, "the API server to fetch the issuer's keys")
        yield lab


@pytest.fixture
def config(cluster, issuer):
    issuer.refreshes = 0
    settings = {"idp-issuer-url": issuer.url, "idp-certificate-authority": str(issuer.ca), "client-id": CLIENT}
    settings |= {"id-token": issuer.id_token(-60), "refresh-token": issuer.refresh_token()}
    return {
        "current-context": "lab",
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "dana"}}],
        "clusters": [
            {"name": "lab", "cluster": {"server": cluster.server, "certificate-authority": str(cluster.ca_cert)}}
        ],
        "users": [{"name": "dana", "user": {"auth-provider": {"name": "oidc", "config": settings}}}],
    }


def settings_in(config):
    return config["users"][0]["user"]["auth-provider"]["config"]


def kubectl(kubeconfig, *words):
    command = [binaries.locate(None) / "kubectl", "get", "--raw", "/api/v1/namespaces/default", *words]
    return subprocess.run(command, env={"KUBECONFIG": str(kubeconfig)}, capture_output=True, text=True, check=False)


def diagnose(kubeconfig):
    return call("k8s_recovery_info", kubeconfig, namespaces=["default"])


def expire(path, issuer):
    content = yaml.safe_load(path.read_text())
    settings_in(content)["id-token"] = issuer.id_token(-60)
    path.write_text(yaml.safe_dump(content))


def test_kubectl_and_a_run_take_turns_with_a_single_use_refresh_token(config, issuer, tmp_path):
    first, second = tmp_path / "clusters", tmp_path / "users"
    second.write_text(yaml.safe_dump({"users": config.pop("users")}))
    first.write_text(untouched := yaml.safe_dump(config))
    both = f"{first}:{second}"

    assert diagnose(both).get("msg") is None
    assert (kubectl(both).stderr, issuer.refreshes) == ("", 1)
    expire(second, issuer)
    assert (kubectl(both).stderr, issuer.refreshes) == ("", 2)
    assert (diagnose(both)["succeeded"], issuer.refreshes) == (True, 2)
    expire(second, issuer)
    assert (diagnose(both)["succeeded"], issuer.refreshes) == (True, 3)
    assert first.read_text() == untouched


@pytest.mark.parametrize("form", ["yaml", "json"])
def test_only_the_tokens_change_in_the_file(config, tmp_path, form):
    del settings_in(config)["id-token"]
    config["extensions"] = [{"name": "café", "extension": {"at": "2024-01-02T03:04:05Z", "on": True}}]
    real, link = tmp_path / "real", tmp_path / "link"
    plain_date = yaml.safe_dump(config).replace("'2024-01-02T03:04:05Z'", "2024-01-02T03:04:05Z")
    real.write_text(json.dumps(config, indent=4) if form == "json" else plain_date)
    real.chmod(0o600)
    link.symlink_to(real)
    read = json.loads if form == "json" else yaml.safe_load
    before = read(real.read_text())

    assert diagnose(link)["succeeded"]

    after = read(real.read_text())
    assert settings_in(after).pop("id-token")
    assert settings_in(after).pop("refresh-token") != settings_in(before).pop("refresh-token")
    assert (after, link.is_symlink(), real.stat().st_mode & 0o777) == (before, True, 0o600)
    assert "2024-01-02T03:04:05Z" in real.read_text()
    assert kubectl(link).stderr == ""


def test_the_clusters_of_a_fleet_share_one_refresh(config, issuer, tmp_path):
    (path := tmp_path / "config").write_text(yaml.safe_dump(config))
    with ThreadPoolExecutor() as pool:
        assert [result.get("msg") for result in pool.map(diagnose, [path] * 4)] == [None] * 4
    assert issuer.refreshes == 1


def test_a_token_that_could_not_be_saved_is_not_spent(config, issuer, tmp_path, monkeypatch):
    (path := tmp_path / "config").write_text(yaml.safe_dump(config))
    monkeypatch.setattr(os, "access", lambda *_: False)  # Root may write any file.
    assert "cannot be written" in diagnose(path)["msg"]
    assert issuer.refreshes == 0


def test_a_spent_token_and_an_unknown_issuer_get_their_cause(config):
    assert diagnose(json.dumps(config))["succeeded"]
    message = diagnose(json.dumps(config))["msg"]
    assert ("invalid_grant" in message, "Log in again" in message) == (True, True)
    assert settings_in(config)["refresh-token"] not in message
    del settings_in(config)["idp-certificate-authority"]
    assert "CERTIFICATE_VERIFY_FAILED" in diagnose(json.dumps(config))["msg"]
