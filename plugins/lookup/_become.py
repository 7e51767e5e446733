"""A keyword that is set cannot fall back on the command line, and no variable says what that was."""

from __future__ import annotations

DOCUMENTATION = r"""
name: _become
short_description: Whether the run was started with privilege escalation
description:
  - Internal. True with C(--become), or with C(become) in the configuration.
author: The lifeboat.k8s maintainers
"""

EXAMPLES = r"""
- name: Show it
  ansible.builtin.debug:
    msg: "{{ lookup('lifeboat.k8s._become') }}"
"""

RETURN = r"""
_raw:
  description: The setting.
  type: bool
"""

from typing import Any

from ansible import context
from ansible.plugins.lookup import LookupBase


class LookupModule(LookupBase):  # type: ignore[misc]
    def run(self, *_: Any, **__: Any) -> list[bool]:
        return [bool(context.CLIARGS.get("become"))]
