"""Each cloud's options, with the names and environment variables of that cloud's own collection."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .._masking import hide_in, masked
from .model import Cloud


@dataclass(frozen=True)
class Option:
    env: tuple[str, ...] = ()
    type: str = "str"
    secret: bool = False
    aliases: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()


OPTIONS: dict[Cloud, dict[str, Option]] = {
    "aws": {
        "access_key": Option(("AWS_ACCESS_KEY_ID", "AWS_ACCESS_KEY"), aliases=("aws_access_key_id", "aws_access_key")),
        "secret_key": Option(
            ("AWS_SECRET_ACCESS_KEY", "AWS_SECRET_KEY"),
            secret=True,
            aliases=("aws_secret_access_key", "aws_secret_key"),
        ),
        "session_token": Option(
            ("AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN"), secret=True, aliases=("aws_session_token",)
        ),
        "profile": Option(("AWS_PROFILE", "AWS_DEFAULT_PROFILE"), aliases=("aws_profile",)),
        "region": Option(("AWS_REGION", "AWS_DEFAULT_REGION"), aliases=("aws_region",)),
        "endpoint_url": Option(("AWS_URL",), aliases=("aws_endpoint_url",)),
        "sts_endpoint_url": Option(("AWS_ENDPOINT_URL_STS",)),
        "validate_certs": Option(type="bool"),
        "aws_ca_bundle": Option(("AWS_CA_BUNDLE",), type="path"),
        "aws_config": Option(type="dict"),
        "cluster_name": Option(),
        "disk_type": Option(),
    },
    "gcp": {
        "project": Option(("GCP_PROJECT", "GCE_PROJECT")),
        "auth_kind": Option(
            ("GCP_AUTH_KIND",), choices=("application", "machineaccount", "serviceaccount", "accesstoken")
        ),
        "service_account_file": Option(("GCP_SERVICE_ACCOUNT_FILE", "GCE_CREDENTIALS_FILE_PATH"), type="path"),
        "service_account_contents": Option(("GCP_SERVICE_ACCOUNT_CONTENTS",), type="jsonarg", secret=True),
        "service_account_email": Option(("GCP_SERVICE_ACCOUNT_EMAIL",)),
        "access_token": Option(("GCP_ACCESS_TOKEN",), secret=True),
        "scopes": Option(("GCP_SCOPES",), type="list"),
        "endpoint": Option(("LIFEBOAT_GCP_ENDPOINT",)),
        "snapshot_location": Option(),
        "disk_type": Option(),
    },
    "azure": {
        "auth_source": Option(("ANSIBLE_AZURE_AUTH_SOURCE",), choices=("auto", "cli", "credential_file", "env", "msi")),
        "profile": Option(("AZURE_PROFILE",)),
        "subscription_id": Option(("AZURE_SUBSCRIPTION_ID",)),
        "client_id": Option(("AZURE_CLIENT_ID",)),
        "secret": Option(("AZURE_SECRET", "AZURE_CLIENT_SECRET"), secret=True),
        "tenant": Option(("AZURE_TENANT", "AZURE_TENANT_ID")),
        "ad_user": Option(("AZURE_AD_USER",)),
        "password": Option(("AZURE_PASSWORD",), secret=True),
        "x509_certificate_path": Option(("AZURE_X509_CERTIFICATE_PATH",), type="path"),
        "thumbprint": Option(("AZURE_THUMBPRINT",), secret=True),
        "oidc_token": Option(("AZURE_FEDERATED_TOKEN",), secret=True),
        "oidc_token_file_path": Option(("AZURE_FEDERATED_TOKEN_FILE",), type="path"),
        "cert_validation_mode": Option(("AZURE_CERT_VALIDATION_MODE",), choices=("validate", "ignore")),
        "cloud_environment": Option(("AZURE_CLOUD_ENVIRONMENT",)),
        "adfs_authority_url": Option(("AZURE_ADFS_AUTHORITY_URL", "AZURE_AUTHORITY_HOST")),
        "endpoint": Option(("LIFEBOAT_AZURE_ENDPOINT",)),
        "ca_bundle": Option(("LIFEBOAT_AZURE_CA_BUNDLE",), type="path"),
        "resource_group": Option(),
        "disk_resource_group": Option(),
        "disk_type": Option(),
    },
}
# Giving one of these chooses who signs in, so the environment must not add parts of another identity.
_IDENTITY: dict[Cloud, frozenset[str]] = {
    "aws": frozenset({"access_key", "secret_key", "session_token", "profile"}),
    "gcp": frozenset({"auth_kind", "service_account_file", "service_account_contents", "access_token"}),
    "azure": frozenset({"profile", "secret", "ad_user", "x509_certificate_path", "oidc_token", "oidc_token_file_path"}),
}
# These only complete an identity, whose secret half may well be in the environment.
_PARTIAL = frozenset({"auth_kind", "access_key"})


def resolve(cloud: Cloud, given: Mapping[str, Any]) -> dict[str, Any]:
    """The options that are set, directly or by a variable. Empty text is unset."""
    chosen = {key: value.strip() if isinstance(value, str) else value for key, value in given.items()}
    chosen = {key: value for key, value in chosen.items() if value not in (None, "")}
    has_identity = bool((chosen.keys() & _IDENTITY[cloud]) - _PARTIAL)
    for key, option in OPTIONS[cloud].items():
        if key in chosen or (has_identity and key in _IDENTITY[cloud]):
            continue
        if value := next(filter(None, (os.environ.get(name, "").strip() for name in option.env)), None):
            chosen[key] = value.split(",") if option.type == "list" else value
    return chosen


class Redactor:
    """Hides the secrets in a cloud's options, and makes one short line of text that an SDK or a server wrote."""

    def __init__(self, cloud: Cloud, options: Mapping[str, Any]) -> None:
        hide_in({key: value for key, value in options.items() if key in OPTIONS[cloud]})

    def __call__(self, text: object) -> str:
        return " ".join(masked(str(text)).split())[:600].rstrip(".")
