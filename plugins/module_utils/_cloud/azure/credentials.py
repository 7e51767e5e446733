"""Azure credentials and endpoints from azure.azcollection's options, else the SDK's default chain."""

from __future__ import annotations

import configparser
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ..._errors import BadInput
from ..errors import AccessDenied

_CLOUDS = {
    "azurecloud": ("https://management.azure.com", "https://login.microsoftonline.com"),
    "azurechinacloud": ("https://management.chinacloudapi.cn", "https://login.chinacloudapi.cn"),
    "azureusgovernment": ("https://management.usgovcloudapi.net", "https://login.microsoftonline.us"),
}
_AZURE_CLI_CLIENT_ID = "04b07795-8ddb-461a-bbee-02f9e1bf7b46"
_SIGN_IN_OPTIONS = ("secret", "ad_user", "x509_certificate_path", "oidc_token", "oidc_token_file_path")


@dataclass(frozen=True)
class Endpoints:
    manager: str
    authority: str
    scope: str
    verify: bool | str


def with_profile(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options, completed from ~/.azure/credentials where that file is the source."""
    source = options.get("auth_source", "auto")
    asked = source == "credential_file" or (source == "auto" and "profile" in options)
    if not asked and (source != "auto" or any(key in options for key in _SIGN_IN_OPTIONS)):
        return dict(options)
    profile, parser = options.get("profile", "default"), configparser.ConfigParser(interpolation=None)
    try:
        parser.read(Path("~/.azure/credentials").expanduser(), encoding="utf-8-sig")
    except (configparser.Error, UnicodeError):
        raise AccessDenied("~/.azure/credentials is not a valid INI file.") from None
    if profile in parser:
        return {**options, **parser[profile]}
    if asked:
        raise AccessDenied(f"~/.azure/credentials has no profile {profile!r}. Check the azure option's profile.")
    return dict(options)


def endpoints(options: Mapping[str, Any]) -> Endpoints:
    verify = options.get("cert_validation_mode") != "ignore" and options.get("ca_bundle", True)
    if isinstance(verify, str) and not Path(verify).exists():
        raise BadInput(f"The azure option's ca_bundle, {verify}, does not exist.")
    name = options.get("cloud_environment") or _inferred_cloud(options)
    if name.startswith("https://"):
        manager, authority, audience = _discover(name.rstrip("/"), verify)
    elif name.lower() in _CLOUDS:
        manager, authority = _CLOUDS[name.lower()]
        audience = manager
    else:
        raise BadInput(
            f"The azure option's cloud_environment {name!r} is not AzureCloud, AzureChinaCloud, "
            "AzureUSGovernment or the https address of a resource manager."
        )
    manager, authority = options.get("endpoint", manager), options.get("adfs_authority_url", authority)
    if not manager.startswith("https://"):
        raise BadInput("The azure option's endpoint must start with https://, because tokens are sent to it.")
    return Endpoints(manager.rstrip("/"), authority.rstrip("/"), f"{audience.rstrip('/')}/.default", verify)


def _inferred_cloud(options: Mapping[str, Any]) -> str:
    host = options.get("adfs_authority_url", "").lower().removeprefix("https://").partition("/")[0]
    for name, (_, authority) in _CLOUDS.items():
        if authority == f"https://{host}":
            return name
    if options.get("auth_source") == "cli" and (of_cli := _cloud_of_cli()) in _CLOUDS:
        return of_cli
    region = options.get("node_region", "")
    if region.startswith("china"):
        return "azurechinacloud"
    return "azureusgovernment" if region.startswith(("usgov", "usdod")) else "azurecloud"


def _cloud_of_cli() -> str:
    """What `az cloud set` has chosen."""
    parser = configparser.ConfigParser(interpolation=None)
    path = Path(os.environ.get("AZURE_CONFIG_DIR") or "~/.azure").expanduser() / "config"
    try:
        parser.read(path, encoding="utf-8-sig")
    except (configparser.Error, UnicodeError):
        raise AccessDenied(f"{path} is not a valid INI file.") from None
    return parser.get("cloud", "name", fallback="").lower()


def _discover(manager: str, verify: bool | str) -> tuple[str, str, str]:
    import requests

    try:
        reply = requests.get(f"{manager}/metadata/endpoints?api-version=1.0", timeout=30, verify=verify)
        found = reply.json()["authentication"]
        return manager, found["loginEndpoint"], found["audiences"][0]
    except (requests.RequestException, LookupError, TypeError) as error:
        raise BadInput(f"The azure option's cloud_environment gave no endpoints ({type(error).__name__}).") from None


def sign_in(options: Mapping[str, Any], where: Endpoints) -> Any:
    from azure import identity

    source, client, tenant = options.get("auth_source", "auto"), options.get("client_id"), options.get("tenant")
    if source == "cli":
        return identity.AzureCliCredential()
    if source == "msi":
        return identity.ManagedIdentityCredential(client_id=client)
    known = {urlsplit(authority).netloc for _, authority in _CLOUDS.values()}
    common = {
        "authority": where.authority,
        "connection_verify": where.verify,
        "disable_instance_discovery": where.authority.removeprefix("https://") not in known,
    }
    if not any(key in options for key in _SIGN_IN_OPTIONS):
        if source != "auto":
            raise AccessDenied(f"The azure option's auth_source is {source}, but no credentials were found there.")
        return identity.DefaultAzureCredential(**common)
    if "ad_user" in options and "secret" not in options:
        user, password = options["ad_user"], options.get("password")
        return identity.UsernamePasswordCredential(
            client or _AZURE_CLI_CLIENT_ID, user, password, tenant_id=tenant or "organizations", **common
        )
    if not client or not tenant:
        raise AccessDenied("An Azure service principal needs the azure option's client_id and tenant too.")
    if "secret" in options:
        return identity.ClientSecretCredential(tenant, client, options["secret"], **common)
    if "x509_certificate_path" in options:
        return identity.CertificateCredential(tenant, client, options["x509_certificate_path"], **common)

    def assertion() -> str:
        return str(
            options.get("oidc_token") or Path(options["oidc_token_file_path"]).read_text(encoding="utf-8").strip()
        )

    assertion()  # so that an unreadable file is reported now, by name
    return identity.ClientAssertionCredential(tenant, client, assertion, **common)
