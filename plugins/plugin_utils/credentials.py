"""Hide the credentials that a task knows on the controller, where a module's own masking does not reach."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Mapping
from typing import Any

from ansible.errors import AnsibleError

from ..module_utils._ansible.credentials import HOLDERS, hide_credentials
from ..module_utils._masking import hidden
from .variables import PREFIX

# Ansible masks a text wherever it occurs, so a short one would garble the names in a report.
_SHORTEST_FOR_ANSIBLE = 16


def hide_in_variables(variables: Mapping[str, Any], resolve: Callable[[Any], Any]) -> None:
    for name in HOLDERS:
        with contextlib.suppress(AnsibleError):  # A variable that cannot be worked out holds no secret yet.
            hide_credentials({name: resolve(variables.get(PREFIX + name))}, {})
    hide_credentials({}, os.environ)


def tell_ansible() -> None:
    """From 2.22, Ansible can mask them in what it prints itself, such as the command that starts a module."""
    try:
        from ansible.module_utils.secrets import register_secrets
    except ImportError:
        return
    register_secrets(secret for secret in hidden() if len(secret) >= _SHORTEST_FOR_ANSIBLE)
