"""Turn a kubeconfig's cluster and user into credentials, with the loader of the kubernetes package."""

from __future__ import annotations

import logging
import re
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from logging.handlers import BufferingHandler
from typing import Any

from .._errors import BadInput, MissingLibrary
from .errors import Unauthorized
from .objects import Obj, dig

KUBERNETES_REQUIREMENT = "kubernetes>=33.1,!=36.0.0,!=36.0.1,!=36.0.2,<38"
_MOST_SECONDS = 90  # Time enough for a login in a browser.


class LoginHangs(Unauthorized):
    """The login command is still running."""


@dataclass(frozen=True)
class Credentials:
    authorization: str | None
    ca_file: str | None
    cert_file: str | None
    key_file: str | None
    expires: float | None


def require_loader() -> Any:
    try:
        from kubernetes.config import kube_config
    except ImportError as error:
        raise MissingLibrary(KUBERNETES_REQUIREMENT, "to talk to the cluster") from error
    return kube_config


def log_in(cluster: Obj, user: Obj, timeout: float | None) -> Credentials:
    kube_config, server, command = require_loader(), cluster["server"], dig(user, "exec", "command")
    config = {
        "current-context": "chosen",
        "contexts": [{"name": "chosen", "context": {"cluster": "chosen", "user": "chosen"}}],
        "clusters": [{"name": "chosen", "cluster": cluster}],
        "users": [{"name": "chosen", "user": user}],
    }
    # The loader only logs a failed exec plugin, and would go on as the anonymous user.
    logged = BufferingHandler(capacity=100)
    logging.getLogger().addHandler(logged)
    try:
        loader = kube_config.KubeConfigLoader(config)
        seconds = min(timeout or _MOST_SECONDS, _MOST_SECONDS)
        if not _ends_within(seconds, lambda: loader.load_and_set(_Settings())):
            raise LoginHangs(
                f"The login to {server}{f' by {command}' if command else ''} has not ended after {seconds} s. It may "
                "be asking a question that cannot be shown here. Log in with `kubectl version`, and run this again."
            )
    except (kube_config.ConfigException, OSError, ValueError) as error:
        raise BadInput(f"The credentials for {server} cannot be loaded: {error}") from error
    finally:
        logging.getLogger().removeHandler(logged)
    token, ca_file, cert_file, key_file, expiry = (
        getattr(loader, name, None) for name in ("token", "ssl_ca_cert", "cert_file", "key_file", "expiry")
    )
    if user.get("exec") and not (token or cert_file):
        cause = "; ".join(record.getMessage() for record in logged.buffer)
        raise Unauthorized(
            f"The kubeconfig's login command {command} gave no credentials: {cause}. Check that it is installed "
            f"and that you are logged in to the cloud. {dig(user, 'exec', 'installHint') or ''}".strip()
        )
    if token and not re.fullmatch(r"\w+ [!-~]+", token.strip()):
        raise BadInput(f"The token for {server} has a space or a line break in it. Copy it again, whole.")
    return Credentials(token and token.strip(), ca_file, cert_file, key_file, expiry and expiry.timestamp())


def _ends_within(seconds: float, work: Callable[[], None]) -> bool:
    """The loader has no timeout, and an executor's thread would keep the process from ending."""
    outcome: Future[None] = Future()

    def attempt() -> None:
        try:
            work()
            outcome.set_result(None)
        except Exception as error:  # noqa: BLE001 - raised again in the caller's thread
            outcome.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    if not wait([outcome], seconds).done:
        return False
    outcome.result()
    return True


class _Settings:
    """Stands in for the client's Configuration, which the loader fills and we do not use."""

    def __init__(self) -> None:
        self.api_key: dict[str, str] = {}
