"""Ansible ends the whole run at a task file that it cannot parse. A chain must end with its report."""

from __future__ import annotations

DOCUMENTATION = r"""
name: _hooks
short_description: The task files that the hook variables name
description:
  - Internal. Gives the absolute path of each hook that is set, and what is wrong with those that cannot be included.
author: The lifeboat.k8s maintainers
"""

EXAMPLES = r"""
- name: Show the hooks
  ansible.builtin.debug:
    msg: "{{ lookup('lifeboat.k8s._hooks') }}"
"""

RETURN = r"""
_raw:
  description: C(paths), by the hook's name without its prefix, and C(errors).
  type: dict
"""

from collections.abc import Mapping
from inspect import signature
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.parsing.mod_args import ModuleArgsParser
from ansible.plugins.lookup import LookupBase

from ..plugin_utils.variables import HOOKS, PREFIX

_SECTIONS = ("block", "rescue", "always")


class LookupModule(LookupBase):  # type: ignore[misc]
    def run(self, terms: list[Any], variables: Mapping[str, Any], **_: Any) -> list[dict[str, Any]]:
        paths, errors = {}, []
        for hook in HOOKS:
            if text := str(self._templar.template(variables.get(PREFIX + hook)) or "").strip():
                try:
                    paths[hook] = self._checked(text, variables["playbook_dir"])
                except AnsibleError as error:
                    errors.append(f"{PREFIX}{hook} is {text}, which cannot be used. {error}")
        return [{"paths": paths, "errors": errors}]

    def _checked(self, text: str, playbook_folder: str) -> str:
        places = [Path(folder, Path(text).expanduser()) for folder in (Path.cwd(), playbook_folder)]
        path = next((str(place) for place in places if place.is_file()), None)
        if path is None:
            raise AnsibleError(f"There is no file {places[0]}.")
        load = self._loader.load_from_file
        # Before ansible-core 2.19, every file is trusted.
        trust = {"trusted_as_template": True} if "trusted_as_template" in signature(load).parameters else {}
        _require_tasks(load(path, cache="none", **trust) or [])
        return path


def _require_tasks(tasks: object) -> None:
    if not (isinstance(tasks, list) and all(isinstance(task, dict) and "hosts" not in task for task in tasks)):
        raise AnsibleError("It must hold a list of tasks, with no play around them.")
    for task in tasks:
        if "block" not in task:
            ModuleArgsParser(task, task.get("collections")).parse()
        for section in _SECTIONS:
            _require_tasks(task.get(section) or [])
