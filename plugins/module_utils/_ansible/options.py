"""Groups of options that modules share. Each has a documentation fragment of the same name."""

from __future__ import annotations

import os
from typing import Any, TypeAlias

from ansible.module_utils.errors import AnsibleFallbackNotFound

Spec: TypeAlias = dict[str, dict[str, Any]]


def _first_set(*variables: str) -> str:
    """Unlike env_fallback, this passes over the empty variables that AWX credentials inject."""
    for variable in variables:
        if value := os.environ.get(variable, "").strip():
            return value
    raise AnsibleFallbackNotFound


def _connection(name: str, *aliases: str, **settings: Any) -> Spec:
    variables = [f"K8S_AUTH_{each.upper()}" for each in (name, *aliases)]
    settings = {"type": "str", "fallback": (_first_set, variables), **settings}
    return {name: {**settings, "aliases": list(aliases)} if aliases else settings}


def names(**settings: Any) -> dict[str, Any]:
    """A list option. Workflows pass it through split_list, which also splits at line ends."""
    return {"type": "list", "elements": "str", **settings}


CONNECTION: Spec = {
    **_connection("kubeconfig", type="raw"),
    **_connection("context"),
    **_connection("host"),
    **_connection("api_key", no_log=True),
    **_connection("username"),
    **_connection("password", no_log=True),
    **_connection("validate_certs", "verify_ssl", type="bool"),
    **_connection("ca_cert", "ssl_ca_cert", type="path"),
    **_connection("client_cert", "cert_file", type="path"),
    **_connection("client_key", "key_file", type="path", no_log=False),
    **_connection("proxy"),
    **_connection("no_proxy"),
    **_connection("impersonate_user"),
    **_connection("impersonate_groups", **names()),
    "proxy_headers": {
        "type": "dict",
        "options": {
            "proxy_basic_auth": {"type": "str", "no_log": True},
            "basic_auth": {"type": "str", "no_log": True},
            "user_agent": {"type": "str"},
        },
    },
}

# Every module has these.
COMMON: Spec = {
    **CONNECTION,
    "expect_cluster": {"type": "str"},
    "journal_namespace": {"type": "str", "default": "lifeboat-system"},
    "labels": {"type": "dict"},
    "timeout": {"type": "int", "default": 300},
    "concurrency": {"type": "int", "default": 16},
    "continues": {"type": "dict"},
    "from_variables": {"type": "bool", "default": False},
}

APPROVAL: Spec = {"expect_plan": {"type": "str"}}

SELECTION: Spec = {
    "namespaces": names(),
    "claims": names(),
    "volumes": names(),
    "workloads": names(),
    "selector": {"type": "str"},
    "all": {"type": "bool", "default": False},
}

MANAGERS: Spec = {
    "allow_managed": {"type": "bool", "default": False},
    "pause_managers": {"type": "bool", "default": False},
    "operators": {"type": "dict"},
}

DOWNTIME: Spec = {"allow_downtime": {"type": "bool", "default": False}, **MANAGERS}

RECLAIM_POLICY: Spec = {"reclaim_policy": {"type": "str", "choices": ["Retain", "original"], "default": "Retain"}}
