"""Find the credentials among a task's options, before those are checked: the error about one may quote it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

from ansible.module_utils.common.validation import check_type_dict

from .._cloud.options import OPTIONS
from .._errors import BadInput
from .._kube.kubeconfig import parsed_if_content
from .._masking import hide, hide_in, hide_password_in

# Options, and variables without their prefix, that hold a dictionary of more options.
_NESTING = ("connection", "before_repair", "before_unstick")
_SETTINGS = (*OPTIONS, "proxy_headers")
_SINGLE = ("api_key", "password", "proxy", "host", "etcd_endpoint")
_FILES = ("kubeconfig", "client_key", "key_file", "etcd_key")
HOLDERS = frozenset({*_NESTING, *_SETTINGS, *_SINGLE, *_FILES})

_VARIABLES = (
    *("K8S_AUTH_API_KEY", "K8S_AUTH_PASSWORD"),
    *(name for cloud in OPTIONS.values() for option in cloud.values() if option.secret for name in option.env),
)
_ENCODED_FILE = re.compile(r"(?=.*[A-Z])[A-Za-z0-9+/]{200,}=*")


def hide_credentials(options: Mapping[str, Any], environment: Mapping[str, Any] = os.environ) -> None:
    """Hide those in the options, whatever shape they were given in, and those in the environment."""
    _hide_in_options(options)
    for name, value in environment.items():
        if name in _VARIABLES:
            hide_in(value, "secret")
        elif name.upper().endswith("_PROXY"):
            hide_password_in(value)


def _hide_in_options(options: Mapping[str, Any]) -> None:
    for name, value in options.items():
        if name in _NESTING:
            _hide_in_options(_as_dictionary(value))
        elif name in _SETTINGS:
            hide_in(_as_dictionary(value))
        elif name in _SINGLE:
            hide_in(value, name)
        elif name in _FILES:
            _hide_content(value)


def _as_dictionary(value: object) -> Mapping[str, Any]:
    if isinstance(value, Mapping):
        return value
    try:
        return dict(check_type_dict(value or {}))
    except (TypeError, ValueError):
        # Nothing says which part of it is the secret, and Ansible's error quotes it whole.
        for part in value if isinstance(value, list) else [value]:
            hide(str(part))
        return {}


def _hide_content(value: object) -> None:
    """Hide what was given in place of a file's name."""
    if isinstance(value, str) and _ENCODED_FILE.fullmatch(value.strip()):
        hide(value)
        return
    try:
        hide_in(parsed_if_content(value))
    except (BadInput, ImportError):
        hide(value)
