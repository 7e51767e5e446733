"""Options, their environment variables, and the choice of credentials. Nothing here signs in."""

import subprocess
import sys
from pathlib import Path

import pytest

from ansible_collections.lifeboat.k8s.plugins.module_utils._cloud.azure import credentials as azure
from ansible_collections.lifeboat.k8s.plugins.module_utils._cloud.errors import AccessDenied
from ansible_collections.lifeboat.k8s.plugins.module_utils._cloud.options import OPTIONS, Redactor, resolve
from ansible_collections.lifeboat.k8s.plugins.module_utils._errors import BadInput
from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.disks.targets import age_in_seconds

LOOPBACK = {"endpoint": "https://127.0.0.1:1", "adfs_authority_url": "https://127.0.0.1:1"}
PRINCIPAL = {"client_id": "client", "tenant": "tenant"}


@pytest.fixture(autouse=True)
def _no_settings(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in (name for options in OPTIONS.values() for option in options.values() for name in option.env):
        monkeypatch.delenv(name, raising=False)


def test_options_beat_variables_and_empty_text_is_unset(monkeypatch):
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    monkeypatch.setenv("AWS_SECURITY_TOKEN", "token\n")
    assert resolve("aws", {"region": " "}) == {"region": "eu-west-1", "session_token": "token"}
    assert resolve("aws", {"region": "us-east-1"})["region"] == "us-east-1"


def test_a_chosen_identity_takes_no_part_of_the_environments(monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
        monkeypatch.setenv(name, "other")
    assert resolve("aws", {"profile": "prod"}) == {"profile": "prod"}
    assert "session_token" not in resolve("aws", {"access_key": "a", "secret_key": "s"})


def test_secrets_are_taken_out_of_messages():
    redact = Redactor("gcp", {"access_token": "to\nken", "project": "shop"})
    assert redact("shop: bad header " + repr("to\nken")) == "shop: bad header '********'"


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        (PRINCIPAL | {"secret": "s"}, "ClientSecretCredential"),
        (PRINCIPAL | {"oidc_token": "t"}, "ClientAssertionCredential"),
        ({"auth_source": "cli"}, "AzureCliCredential"),
        ({"ad_user": "u", "password": "p"}, "UsernamePasswordCredential"),
        ({}, "DefaultAzureCredential"),
    ],
)
@pytest.mark.filterwarnings("ignore:UsernamePasswordCredential is deprecated")
def test_the_azure_credential_follows_the_options(options, kind):
    assert type(azure.sign_in(options, azure.endpoints(LOOPBACK))).__name__ == kind


def test_half_an_azure_principal_does_not_fall_back_to_another_identity():
    with pytest.raises(AccessDenied, match="client_id and tenant"):
        azure.sign_in({"secret": "s"}, azure.endpoints(LOOPBACK))


def test_azure_profiles(tmp_path):
    (tmp_path / ".azure").mkdir()
    (tmp_path / ".azure" / "credentials").write_text("[prod]\nsecret=100%\n", encoding="utf-8-sig")
    assert azure.with_profile({"profile": "prod"})["secret"] == "100%"
    with pytest.raises(AccessDenied, match="no profile 'typo'"):
        azure.with_profile({"profile": "typo"})


def test_azure_endpoints():
    assert azure.endpoints({"cloud_environment": "AzureChinaCloud"}).scope.endswith("chinacloudapi.cn/.default")
    for options in ({"cloud_environment": "Mars"}, {"endpoint": "http://127.0.0.1:1"}, {"ca_bundle": "/no/such"}):
        with pytest.raises(BadInput, match=next(iter(options))):
            azure.endpoints(options)


def test_ages():
    assert [age_in_seconds(text) for text in ("90m", " 2 Days", "1w")] == [5400, 172800, 604800]
    for text in ("30", "-1d", "1 month", "1.5h"):
        with pytest.raises(BadInput, match="with a unit"):
            age_in_seconds(text)


def test_no_sdk_is_imported_until_a_disk_needs_it():
    script = (
        "import sys, ansible_collections.lifeboat.k8s.plugins.module_utils._cloud.clouds as c; c.Clouds().check([]);"
        "print([name for name in ('boto3', 'google.auth', 'azure.core', 'ansible') if name in sys.modules])"
    )
    collections = Path(__file__).parents[3] / "collections"
    done = subprocess.run([sys.executable, "-c", script], cwd=collections, capture_output=True, text=True, check=True)
    assert done.stdout == "[]\n"


@pytest.mark.parametrize(
    ("options", "manager"),
    [
        ({}, "azure.com"),
        ({"adfs_authority_url": "https://login.microsoftonline.us/"}, "usgovcloudapi.net"),
        ({"adfs_authority_url": "login.chinacloudapi.cn", "node_region": "eastus"}, "chinacloudapi.cn"),
        ({"auth_source": "cli"}, "chinacloudapi.cn"),
        ({"node_region": "usdodeast"}, "usgovcloudapi.net"),
        ({"node_region": "chinanorth3", "cloud_environment": "AzureCloud"}, "azure.com"),
    ],
)
def test_azures_national_cloud_is_inferred_when_it_is_not_named(options, manager, tmp_path, monkeypatch):
    (tmp_path / "config").write_text("[cloud]\nname = AzureChinaCloud\n")
    monkeypatch.setenv("AZURE_CONFIG_DIR", str(tmp_path))
    assert azure.endpoints(options).manager == f"https://management.{manager}"
