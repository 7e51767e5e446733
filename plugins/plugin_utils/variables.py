"""The public lifeboat_ variables, and how they become module options."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..module_utils._errors import BadInput
from ..module_utils._text import did_you_mean

PREFIX = "lifeboat_"

# lifeboat_NAME sets the option NAME of each module that has one.
OPTION_VARIABLES = frozenset(
    {
        *("kubeconfig", "context", "expect_cluster", "expect_plan", "journal_namespace", "timeout", "concurrency"),
        *("namespaces", "claims", "volumes", "workloads", "selector", "all"),
        *("allow_downtime", "allow_managed", "allow_restore", "reclaim_policy", "to_zone", "to_claim", "to_csi"),
        *("cloud", "aws", "gcp", "azure", "disks"),
        *("snapshot", "snapshot_name", "snapshot_timeout", "snapshot_reuse_minutes"),
        *("crds", "grace_seconds", "fix_cluster_blockers", "force", "manifests", "keep_data"),
        *("etcd_endpoint", "etcd_ca_cert", "etcd_cert", "etcd_key", "etcd_prefix"),
        *("fail_on", "operation", "older_than", "state"),
    }
)

# Read by the playbooks, roles and action plugins themselves.
OTHER_VARIABLES = frozenset({"connection", "etcd_host", "hosts", "report", "result"})


def refuse_unknown(names: Iterable[str]) -> None:
    known = {PREFIX + name for name in OPTION_VARIABLES | OTHER_VARIABLES}
    for name in sorted(names):
        if name.startswith(PREFIX) and name not in known:
            # Compared without the prefix, which would make every name look near.
            near = did_you_mean(name.removeprefix(PREFIX), OPTION_VARIABLES | OTHER_VARIABLES, PREFIX)
            raise BadInput(f"{name} is not a variable of lifeboat.k8s, so nothing was done.{near}")


def options_from(variables: Mapping[str, Any], accepted: set[str], resolve: Callable[[Any], Any]) -> dict[str, Any]:
    """The options that the variables set. Text is trimmed, and an empty answer sets nothing."""
    refuse_unknown(variables)
    connection = _tidy(resolve(variables.get(f"{PREFIX}connection"))) or {}
    if not isinstance(connection, Mapping):
        raise BadInput("lifeboat_connection must be a dictionary of connection options, such as host and api_key.")
    options = dict(connection)
    for name in OPTION_VARIABLES & accepted:
        value = _tidy(resolve(variables.get(PREFIX + name)))
        if value is not None:
            options[name] = value
    return options


def _tidy(value: Any) -> Any:
    return (value.strip() or None) if isinstance(value, str) else value
