"""Work out where the API server is and how to log in, from options, kubeconfig files or the pod's own account."""

from __future__ import annotations

import os
import re
import threading
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import quote, urlsplit

from .._errors import BadInput
from .._masking import hide_in, hide_password_in
from .._text import split_list
from .credentials import Credentials, LoginHangs
from .kubeconfig import KubeContext, find_context, users_path
from .login import log_in, require_kubernetes_package
from .objects import Obj
from .proxy import ambient_proxy, is_exempt

_SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


class Connection:
    """One cluster's address and credentials. Options have the names and meanings of kubernetes.core."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        require_kubernetes_package()
        options = {name: value.strip() if isinstance(value, str) else value for name, value in options.items()}
        context = _base_context(options)
        self.context, self.namespace = context.name, context.namespace
        cluster = _with_cluster_options(context.cluster, options)
        user = _with_user_options(context.user, options)
        hide_in([context.user, user])
        self.server: str = cluster["server"]
        self.verify = not cluster.get("insecure-skip-tls-verify")
        self.server_name: str | None = cluster.get("tls-server-name")
        proxy = options.get("proxy") or cluster.get("proxy-url") or ambient_proxy(self.server)
        hide_password_in(proxy)
        self.proxy: str | None = None if is_exempt(self.server, options.get("no_proxy") or "") else proxy
        self.proxy_headers: dict[str, str] = {k: v for k, v in (options.get("proxy_headers") or {}).items() if v}
        self.impersonation = _impersonation(context.user, options)
        self._lock = threading.Lock()
        self._log_in = partial(log_in, replace(context, cluster=cluster, user=user), options.get("timeout"))
        self._credentials = self._log_in()
        self._hang = ""

    def credentials(self, rejected: Credentials | None = None) -> Credentials:
        """Current credentials; fetched again when they have expired or are the ones just rejected."""
        with self._lock:
            held = self._credentials
            if held is rejected or (held.expires is not None and held.expires <= time.time()):
                self._credentials = self._log_in_again()
            return self._credentials

    def _log_in_again(self) -> Credentials:
        # Otherwise every request of a large repair would start another login, and wait for it in turn.
        if self._hang:
            raise LoginHangs(self._hang)
        try:
            return self._log_in()
        except LoginHangs as error:
            self._hang = str(error)
            raise


def _base_context(options: Mapping[str, Any]) -> KubeContext:
    has_login = options.get("api_key") or options.get("username") or options.get("client_cert")
    if options.get("host") and has_login and not (options.get("kubeconfig") or options.get("context")):
        return KubeContext("", {}, {})
    context = find_context(options.get("kubeconfig"), options.get("context"))
    if context and options.get("host") and not _same_server(options["host"], context.cluster["server"]):
        _refuse_stray_host(options, context)
        return replace(context, name="", namespace="")  # The context's name would now describe another cluster.
    if context:
        return context
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT")
    if host and port and not options.get("host") and os.path.exists(f"{_SERVICE_ACCOUNT}/token"):
        server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
        cluster = {"server": server, "certificate-authority": f"{_SERVICE_ACCOUNT}/ca.crt"}
        return KubeContext("in-cluster", cluster, {"tokenFile": f"{_SERVICE_ACCOUNT}/token"})
    if options.get("host"):
        return KubeContext("", {}, {})
    raise BadInput(
        "No cluster to connect to: there is no kubeconfig. Set KUBECONFIG or lifeboat_kubeconfig, "
        "or K8S_AUTH_HOST and K8S_AUTH_API_KEY (in AWX, attach a Kubernetes credential)."
    )


def _refuse_stray_host(options: Mapping[str, Any], context: KubeContext) -> None:
    """One AWX credential would otherwise send every host of a fleet to the same cluster."""

    def is_ambient(name: str) -> bool:
        return bool(options.get(name) == os.environ.get(f"K8S_AUTH_{name.upper()}", "").strip())

    if is_ambient("host") and any(options.get(name) and not is_ambient(name) for name in ("kubeconfig", "context")):
        raise BadInput(
            f"Two clusters are named: K8S_AUTH_HOST is {options['host']}, but the context {context.name} is "
            f"{context.cluster['server']}. Unset the variable (in AWX, detach the credential), or name no context."
        )


def _url(host: object) -> str:
    text = str(host).strip().rstrip("/")
    url = text if "://" in text else f"https://{text}"
    try:
        parts = urlsplit(url)
        is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and "@" not in parts.netloc
    except ValueError:
        is_usable = False
    if not is_usable:
        shown = re.sub(r"[^/]*@", "...@", text)
        raise BadInput(f"{shown} is not an API server's address. It should look like https://name:6443.")
    return url


def _same_server(one: str, other: str) -> bool:
    return _url(one) == _url(other)


def _with_cluster_options(cluster: Obj, options: Mapping[str, Any]) -> Obj:
    cluster = {**cluster, "server": _url(options.get("host") or cluster["server"])}
    if options.get("ca_cert"):
        cluster.pop("certificate-authority-data", None)
        cluster["certificate-authority"] = str(users_path(options["ca_cert"]))
    if options.get("validate_certs") is not None:
        cluster["insecure-skip-tls-verify"] = not options["validate_certs"]
    return cluster


def _with_user_options(user: Obj, options: Mapping[str, Any]) -> Obj:
    names = {
        "api_key": "token",
        "username": "username",
        "password": "password",
        "client_cert": "client-certificate",
        "client_key": "client-key",
    }
    given = {key: options[option] for option, key in names.items() if options.get(option)}
    for key in given.keys() & {"client-certificate", "client-key"}:
        given[key] = str(users_path(given[key]))
    if "token" in given:
        given["token"] = re.sub(r"(?i)^bearer\s+", "", given["token"])
    return given or user


def _impersonation(user: Obj, options: Mapping[str, Any]) -> list[tuple[str, str]]:
    groups = split_list(options.get("impersonate_groups"))
    if options.get("impersonate_user"):
        user = {"as": options["impersonate_user"]}  # The kubeconfig's groups and uid belong to another user.
    values = {
        "User": [user.get("as")],
        "Uid": [user.get("as-uid")],
        "Group": groups or user.get("as-groups") or [],
        **{f"Extra-{quote(key, safe='')}": each for key, each in (user.get("as-user-extra") or {}).items()},
    }
    headers = [(f"Impersonate-{name}", str(value)) for name, each in values.items() for value in each if value]
    if headers and not user.get("as"):
        raise BadInput("Groups can be impersonated only with a user. Set impersonate_user too.")
    return headers
