"""Ansible skips a play whose hosts do not exist, and succeeds. In an incident, that must be an error."""

from __future__ import annotations

DOCUMENTATION = r"""
name: _clusters
short_description: The inventory hosts that the collection's playbooks work on
description:
  - Internal. Gives the hosts that match a pattern, or C(localhost) for an empty one.
  - Fails if a part of the pattern matches no host, or if the run's limit leaves none.
author: The lifeboat.k8s maintainers
options:
  _terms:
    description: A host pattern, as text or as a list.
    type: raw
    required: true
"""

EXAMPLES = r"""
- name: Show the clusters
  ansible.builtin.debug:
    msg: "{{ query('lifeboat.k8s._clusters', 'production') }}"
"""

RETURN = r"""
_list:
  description: The hosts' names.
  type: list
  elements: str
"""

from collections.abc import Mapping
from typing import Any

from ansible.errors import AnsibleError
from ansible.inventory.manager import InventoryManager, split_host_pattern
from ansible.plugins.lookup import LookupBase

from ..module_utils._text import did_you_mean, split_list


class LookupModule(LookupBase):  # type: ignore[misc]
    def run(self, terms: list[Any], variables: Mapping[str, Any], **_: Any) -> list[str]:
        inventory = self._inventory(variables["groups"])
        patterns = split_host_pattern(split_list(terms[0])) or ["localhost"]
        for pattern in patterns:
            name = pattern.lstrip("!&")
            if name not in inventory.groups and not inventory.get_hosts(name):
                hint = did_you_mean(name, [*inventory.hosts, *inventory.groups]) or " Is the inventory (-i) right?"
                raise AnsibleError(f"lifeboat_hosts names {name}, which matches no host, so nothing was done.{hint}")
        limit = variables.get("ansible_limit")
        inventory.subset(limit)
        if hosts := [host.name for host in inventory.get_hosts(patterns)]:
            return hosts
        within = f" within the limit {limit}" if limit else ""
        raise AnsibleError(
            f"lifeboat_hosts is {','.join(patterns)}, which leaves no host{within}, so nothing was done. "
            "Check it, and the inventory (-i)."
        )

    def _inventory(self, groups: Mapping[str, list[str]]) -> Any:
        inventory = InventoryManager(self._loader, parse=False)
        for group, hosts in groups.items():
            inventory.add_group(group)
            for host in hosts:
                inventory.add_host(host, group=group)
        return inventory
