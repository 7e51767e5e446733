"""The kubeconfig's oidc provider. Many issuers take a refresh token once only, so its successor must be saved."""

from __future__ import annotations

import base64
import json
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import quote_plus

from .._errors import BadInput
from .._masking import hide, hide_in
from .credentials import Credentials, pem_in
from .errors import Unauthorized
from .kubeconfig import KubeContext
from .objects import Obj, dig
from .provider_settings import SavedSettings
from .proxy import ambient_proxy, pool_through
from .tls import tls_context

_EARLY_SECONDS = 10  # kubectl's own margin.
_ADVICE = "Log in again, as you do for kubectl."


def log_in(context: KubeContext, seconds: float) -> Credentials:
    settings = context.user["auth-provider"]["config"] = dict(dig(context.user, "auth-provider", "config") or {})
    if not _is_fresh(settings):
        if context.user_file:
            _refresh_in_file(settings, SavedSettings(context.user_file, context.user_name), seconds)
        else:
            settings |= _new_tokens(settings, seconds)
    hide_in(settings)
    return Credentials(f"Bearer {settings['id-token']}", expires=_expiry(settings) - _EARLY_SECONDS)


def _refresh_in_file(settings: Obj, saved: SavedSettings, seconds: float) -> None:
    with saved.locked():
        # kubectl, or the run for another cluster of a fleet, may have refreshed it since it was read.
        settings |= saved.tokens()
        if _is_fresh(settings):
            return
        if not saved.is_writable():
            raise BadInput(
                f"The OIDC token in {saved.path} has expired, and the file cannot be written. A refresh could use up "
                "its refresh token and lock kubectl out, so none was tried. Make the file writable."
            )
        tokens = _new_tokens(settings, seconds)
        settings |= tokens
        saved.write(tokens)


def _is_fresh(settings: Obj) -> bool:
    return _expiry(settings) - _EARLY_SECONDS > time.time()


def _expiry(settings: Obj) -> float:
    try:
        claims = json.loads(base64.urlsafe_b64decode(str(settings["id-token"]).split(".")[1] + "=="))
        return float(claims["exp"])
    except (LookupError, ValueError, TypeError):
        return 0.0


def _new_tokens(settings: Obj, seconds: float) -> dict[str, str]:
    hide_in(settings)
    for name in ("refresh-token", "idp-issuer-url", "client-id"):
        if not settings.get(name):
            raise Unauthorized(f"The kubeconfig's OIDC token is not valid, and it has no {name}. {_ADVICE}")
    issuer, ask = str(settings["idp-issuer-url"]).rstrip("/"), _asker(settings, seconds)
    status, reply = ask("GET", f"{issuer}/.well-known/openid-configuration")
    if not isinstance(endpoint := reply.get("token_endpoint"), str):
        raise Unauthorized(f"The OIDC issuer {issuer} names no token endpoint (HTTP {status}). Check idp-issuer-url.")
    grant = {"grant_type": "refresh_token", "refresh_token": str(settings["refresh-token"])}
    client, secret = str(settings["client-id"]), str(settings.get("client-secret") or "")
    basic = base64.b64encode(f"{quote_plus(client)}:{quote_plus(secret)}".encode()).decode()
    hide(basic)
    # Issuers differ in where they want the client's name, so kubectl too tries the header and then the form.
    status, reply = ask("POST", endpoint, fields=grant, headers={"Authorization": f"Basic {basic}"})
    if 400 <= status < 500:
        named = {"client_id": client, **({"client_secret": secret} if secret else {})}
        status, reply = ask("POST", endpoint, fields=grant | named)
    hide(reply.get("access_token"), reply.get("refresh_token"))
    if not reply.get("id_token"):
        cause = ": ".join(str(reply[key]) for key in ("error", "error_description") if reply.get(key))
        cause = cause or f"HTTP {status}, with no id_token"
        raise Unauthorized(f"The OIDC issuer {issuer} did not refresh the kubeconfig's token ({cause}). {_ADVICE}")
    successor = reply.get("refresh_token") or grant["refresh_token"]
    return {"id-token": str(reply["id_token"]), "refresh-token": str(successor)}


def _asker(settings: Obj, seconds: float) -> Callable[..., tuple[int, Obj]]:
    import urllib3

    trust = tls_context(Credentials(ca=pem_in(settings, "idp-certificate-authority")), "the OIDC issuer")

    def ask(method: str, url: str, **options: Any) -> tuple[int, Obj]:
        if method == "POST":
            options |= {"encode_multipart": False, "retries": False}
        try:
            with pool_through(ambient_proxy(url), {}, ssl_context=trust) as pool:
                reply = pool.request(method, url, timeout=seconds, **options)
        except urllib3.exceptions.HTTPError as error:
            raise Unauthorized(
                f"The kubeconfig's OIDC token has expired, and its issuer cannot be reached at {url} ({error}). "
                "Check the VPN or proxy, and idp-certificate-authority."
            ) from error
        try:
            return reply.status, dict(json.loads(reply.data))
        except (ValueError, TypeError):
            return reply.status, {}

    return ask
