"""Keep a playbook off the current cluster when its inventory names others."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from ansible.errors import AnsibleError

from ..module_utils._errors import BadInput
from ..module_utils._text import listed, split_list
from .variables import PREFIX, value_of

_NAMING = ("context", "kubeconfig", "connection", "expect_cluster")
# A kubeconfig alone may hold a whole fleet, and so does not say which cluster is meant.
_DECIDING = frozenset(PREFIX + name for name in ("context", "connection", "expect_cluster"))
_LOCAL = ("localhost", "127.0.0.1", "::1")


def refuse_ignored_inventory(variables: Mapping[str, Any], given: Collection[str]) -> None:
    """For a playbook that runs on localhost alone. `given` are the variables that the run was started with."""
    hostvars = variables["hostvars"]
    own = hostvars[variables["inventory_hostname"]]
    if PREFIX + "hosts" in given:
        return
    wanted = split_list(_value(own, "hosts"))
    if wanted and not set(wanted) <= set(_LOCAL):
        raise BadInput(
            "lifeboat_hosts is set in the inventory, which Ansible reads only after it has chosen the hosts, so "
            f"nothing was done. Pass it with the command: -e lifeboat_hosts={','.join(wanted)}"
        )
    if wanted or _DECIDING & set(given):
        return
    clusters = [host for host in variables["groups"]["all"] if host not in _LOCAL and _differs(hostvars[host], own)]
    if clusters:
        raise BadInput(
            f"The inventory names clusters ({listed(clusters)}), but lifeboat_hosts does not say which to work on, so "
            f"nothing was done. Add a host or a group, such as -e lifeboat_hosts={clusters[0]}, or for the cluster "
            "that this machine is set to, -e lifeboat_hosts=localhost"
        )


def _differs(host: Mapping[str, Any], own: Mapping[str, Any]) -> bool:
    return any(_value(host, name) not in (None, _value(own, name)) for name in _NAMING)


def _value(variables: Mapping[str, Any], name: str) -> Any:
    try:
        return value_of(variables, name, lambda value: value)
    except AnsibleError:
        return None
