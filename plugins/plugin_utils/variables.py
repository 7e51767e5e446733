"""The public lifeboat_ variables, and how they become module options."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from difflib import SequenceMatcher
from typing import Any

from ansible.module_utils.parsing.convert_bool import boolean

from ..module_utils._errors import BadInput
from ..module_utils._text import did_you_mean

PREFIX = "lifeboat_"

# lifeboat_NAME sets the option NAME of each module that has one.
OPTION_VARIABLES = frozenset(
    {
        *("kubeconfig", "context", "expect_cluster", "expect_plan", "journal_namespace", "timeout", "concurrency"),
        *("namespaces", "claims", "volumes", "workloads", "selector", "all"),
        *("allow_downtime", "allow_managed", "allow_restore", "reclaim_policy", "to_zone", "to_claim", "to_csi"),
        *("pause_managers", "operators"),
        *("dead_nodes", "to_node"),
        *("cloud", "aws", "gcp", "azure", "disks", "tags", "from_cluster", "allow_replace"),
        *("recreate_namespace", "save_objects", "helm_releases", "keep_secrets"),
        *("size", "before"),
        *("snapshot", "snapshot_name", "snapshot_timeout", "snapshot_reuse_minutes", "snapshot_class", "keep_last"),
        "copy_image",
        *("crds", "grace_seconds", "fix_cluster_blockers", "force", "manifests", "keep_data"),
        *("etcd_endpoint", "etcd_ca_cert", "etcd_cert", "etcd_key", "etcd_prefix"),
        *("fail_on", "labels", "operation", "older_than", "state", "warn_only"),
    }
)

# Task files of the user's, which the chains include.
HOOKS = ("before_snapshot", "after_snapshot", "after_repair")

# Read by the playbooks, roles and action plugins themselves.
OTHER_VARIABLES = frozenset({*HOOKS, "affected", "connection", "etcd_host", "hosts", "report", "result"})

# Someone who sets one of these expects it to narrow the work.
_NARROWING = ("namespaces", "claims", "volumes", "workloads", "selector", "crds")
_CLUSTER_NAMING = ("kubeconfig", "context", "expect_cluster", "host")


def refuse_unknown(names: Iterable[str]) -> None:
    known = OPTION_VARIABLES | OTHER_VARIABLES
    for name in sorted(names):
        start, _, rest = name.lower().replace("-", "_").partition("_")
        if name == PREFIX + rest and rest in known:
            continue
        # Compared apart, since the prefix would make every name look near.
        if name.startswith(PREFIX) or (rest in known and _is_typo(start)):
            near = f" Did you mean {PREFIX}{rest}?" if rest in known else did_you_mean(rest, known, PREFIX)
            raise BadInput(f"{name} is not a variable of lifeboat.k8s, so nothing was done.{near}")


def options_from(
    variables: Mapping[str, Any],
    accepted: Mapping[str, Mapping[str, Any]],
    resolve: Callable[[Any], Any],
    *,
    with_connection: bool = True,
) -> dict[str, Any]:
    """The options that the variables set, given their spec. Text is trimmed; an empty answer sets nothing."""
    refuse_unknown(variables)
    connection = (with_connection and value_of(variables, "connection", resolve)) or {}
    if not isinstance(connection, Mapping):
        raise BadInput("lifeboat_connection must be a dictionary of connection options, such as host and api_key.")
    options = {name: tidy for name, value in connection.items() if (tidy := _tidy(value)) is not None}
    for name in sorted(OPTION_VARIABLES & accepted.keys()):
        value = value_of(variables, name, resolve)
        if value is not None:
            options[name] = _converted(PREFIX + name, value, accepted[name])
    return options


def value_of(variables: Mapping[str, Any], name: str, resolve: Callable[[Any], Any]) -> Any:
    """The variable of this name and the prefix, trimmed. None if it is unset or empty."""
    return _tidy(resolve(variables.get(PREFIX + name)))


def unused_selection(variables: Mapping[str, Any], accepted: Iterable[str], resolve: Callable[[Any], Any]) -> list[str]:
    names = (PREFIX + name for name in _NARROWING if name not in accepted)
    return [name for name in names if _tidy(resolve(variables.get(name)))]


def require_named_cluster(host: str, options: Mapping[str, Any]) -> None:
    """A host of a fleet must not fall back on whichever cluster is the current one."""
    if not any(options.get(name) for name in _CLUSTER_NAMING):
        raise BadInput(
            f"The host {host} does not say which cluster it is, so nothing was done. Give it lifeboat_context, "
            "lifeboat_kubeconfig, lifeboat_connection or lifeboat_expect_cluster in the inventory, "
            "and pass lifeboat_hosts with -e."
        )


def _is_typo(start: str) -> bool:
    return SequenceMatcher(None, f"{start}_", PREFIX).ratio() >= 0.85


def _tidy(value: Any) -> Any:
    return (value.strip() or None) if isinstance(value, str) else value


def _converted(name: str, value: Any, option: Mapping[str, Any]) -> Any:
    """Ansible would convert these too, but its errors name the option and not the variable."""
    if choices := option.get("choices"):
        if option.get("type") == "list":
            return value
        for choice in choices:
            if str(choice).lower() == str(value).lower():
                return choice
        raise BadInput(f"{name} must be one of {', '.join(map(str, choices))}; got: {value}")
    if option.get("type") == "bool":
        try:
            return boolean(value)
        except TypeError:
            raise BadInput(f"{name} is {value!r}. It must be yes, no, true or false.") from None
    if option.get("type") == "int":
        if not re.fullmatch(r"[+-]?[0-9]{1,12}(\.0)?", str(value)):
            raise BadInput(f"{name} is {value!r}. It must be a whole number, with no unit.")
        return int(float(value))
    if option.get("type") == "dict" and not isinstance(value, Mapping | str):
        raise BadInput(f"{name} must be a dictionary.")
    return value
