"""Turn a kubeconfig's cluster and user into credentials.

The loader of the kubernetes package is used for the gcp provider only. It cannot end a login command, does not check an
OIDC issuer's certificate, and takes longer to import than setting Retain does.
"""

from __future__ import annotations

import base64
import importlib.util
import re
from dataclasses import replace
from pathlib import Path

from .._errors import BadInput, MissingLibrary
from .._masking import hide
from . import exec_plugin, oidc
from .credentials import Credentials, pem_in
from .errors import Unauthorized
from .kubeconfig import KubeContext
from .objects import Obj, dig

KUBERNETES_REQUIREMENT = "kubernetes>=33.1,!=36.0.0,!=36.0.1,!=36.0.2,<38"
_MOST_SECONDS = 90  # Time enough for a login in a browser.


def require_kubernetes_package() -> None:
    """Asked at the start, so that it is not found missing halfway through a repair."""
    if importlib.util.find_spec("kubernetes") is None:
        raise MissingLibrary(KUBERNETES_REQUIREMENT, "to talk to the cluster")


def log_in(context: KubeContext, timeout: float | None) -> Credentials:
    server, user = context.cluster["server"], context.user
    try:
        ca = pem_in(context.cluster, "certificate-authority") if server.startswith("https:") else None
        found = replace(_identity(context, min(timeout or _MOST_SECONDS, _MOST_SECONDS)), ca=ca)
        if not found.cert:
            found = replace(found, cert=pem_in(user, "client-certificate"), key=pem_in(user, "client-key"))
    except FileNotFoundError as error:
        raise BadInput(f"The credentials for {server} cannot be loaded: {error.filename} does not exist.") from error
    except (OSError, ValueError, TypeError) as error:
        raise BadInput(f"The credentials for {server} cannot be loaded: {error}") from error
    hide(found.key, (found.authorization or "").partition(" ")[2])
    if found.authorization and not re.fullmatch(r"\w+ [!-~]+", found.authorization):
        raise BadInput(f"The token for {server} has a space or a line break in it. Copy it again, whole.")
    return found


def _identity(context: KubeContext, seconds: float) -> Credentials:
    user, provider = context.user, dig(context.user, "auth-provider", "name")
    if provider == "oidc":
        return oidc.log_in(context, seconds)
    if provider == "gcp":
        return _from_gcp_provider(user)
    token = user.get("token") or (Path(user["tokenFile"]).read_text() if user.get("tokenFile") else "")
    if token := str(token).strip():
        return Credentials(f"Bearer {token}")
    if user.get("exec"):
        return exec_plugin.log_in(user["exec"], context.cluster, seconds)
    if user.get("username") and user.get("password"):
        return Credentials("Basic " + base64.b64encode(f"{user['username']}:{user['password']}".encode()).decode())
    return Credentials()


def _from_gcp_provider(user: Obj) -> Credentials:
    """kubectl dropped this provider in 1.26, but older kubeconfigs still have it."""
    from kubernetes.client import Configuration
    from kubernetes.config.kube_config import KubeConfigLoader

    config = {
        "current-context": "chosen",
        "contexts": [{"name": "chosen", "context": {"cluster": "chosen", "user": "chosen"}}],
        "clusters": [{"name": "chosen", "cluster": {}}],
        "users": [{"name": "chosen", "user": user}],
    }
    try:
        loader = KubeConfigLoader(config)
        loader.load_and_set(Configuration())
    except Exception as error:  # The loader passes on whatever Google's library raises.
        raise Unauthorized(
            f"The kubeconfig's gcp provider gave no token: {error}. "
            "Run `gcloud container clusters get-credentials`, which replaces it with gke-gcloud-auth-plugin."
        ) from error
    expiry = getattr(loader, "expiry", None)
    return Credentials(loader.token, expires=expiry and expiry.timestamp())
