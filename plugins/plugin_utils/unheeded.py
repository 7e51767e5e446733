"""Notice a variable that asks a role for something that it does not do.

Variables are often shared between playbooks, so what happens depends on the variable and on where it was set.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from ansible.errors import AnsibleError

from ..module_utils._errors import BadInput
from ..module_utils._text import listed
from .module_docs import load_yaml
from .variables import HOOKS, OPTION_VARIABLES, PREFIX, value_of

_COLLECTION = Path(__file__).parents[2]

# These permit something, or say how to do it. A role that never does that thing has heeded them.
_SETTINGS = frozenset(
    {
        *("allow_downtime", "allow_managed", "allow_restore", "allow_replace", "pause_managers", "operators", "force"),
        *("fix_cluster_blockers", "grace_seconds", "cloud", "aws", "gcp", "azure", "tags"),
        *("copy_image", "snapshot_class", "snapshot_timeout", "snapshot_reuse_minutes"),
        *("etcd_endpoint", "etcd_ca_cert", "etcd_cert", "etcd_key", "etcd_prefix"),
    }
)
# These say what one run is to do, or to what. The others may well describe an application, for all its playbooks.
_ORDERS = frozenset(
    {
        *("claims", "volumes", "workloads", "selector", "disks", "expect_plan"),
        *("state", "operation", "size", "to_zone", "to_claim", "to_node", "to_csi"),
        *("dead_nodes", "recreate_namespace", "warn_only"),
    }
)
_FALSE = ("false", "no", "n", "f", "off", "0")
# Values that ask for what every role does anyway.
_ANYWAY = {
    "state": ("present",),
    "reclaim_policy": ("retain",),
    "keep_data": ("true", "yes", "y", "t", "on", "1"),
    **dict.fromkeys(("all", "to_csi", "recreate_namespace", "save_objects", "keep_secrets"), _FALSE),
    **dict.fromkeys(("snapshot", "warn_only"), _FALSE),
}
_READ_ONLY = "k8s_recovery_info"
_JOURNAL = "k8s_recovery_journal"
# The journal's role acts on each of these only in one state.
_JOURNAL_STATES = {"namespaces": "discarded", "snapshot_name": "discarded", "older_than": "pruned"}


@dataclass(frozen=True)
class Sources:
    """The variables that are known to be meant for this role."""

    # Typed after -e, or set on the task that includes the role.
    direct: Collection[str] = ()
    # Those, and the ones in a file after -e or in a survey.
    given: Collection[str] = ()


def variables_of(role: str) -> set[str] | None:
    """The variables, without their prefix, that one of the collection's public roles takes."""
    path = _COLLECTION / "roles" / role / "meta" / "argument_specs.yml"
    if not path.is_file():
        return None
    options = load_yaml(path.read_text(encoding="utf-8"))["argument_specs"]["main"]["options"]
    return {name.removeprefix(PREFIX) for name in options}


def runs_one_playbook(playbooks: Collection[str]) -> bool:
    """Whether the command names one of the collection's playbooks and nothing else, or a file that only imports one."""
    if len(playbooks) != 1:
        return False
    [name] = playbooks
    if name.startswith("lifeboat.k8s."):
        return True
    try:
        plays = yaml.compose(Path(name).read_bytes(), yaml.SafeLoader)
    except (OSError, yaml.YAMLError):
        return False
    return isinstance(plays, yaml.SequenceNode) and len(plays.value) == 1


def check_heeded(role: str, variables: Mapping[str, Any], resolve: Callable[[Any], Any], sources: Sources) -> list[str]:
    """Refuse a variable that is meant for this role, which would not act on it. Returns warnings about others."""
    warnings = []
    asked = _asked(variables, resolve)
    for name in sorted(asked.keys() - _heeded(role, asked)):
        variable, is_order = PREFIX + name, name in _ORDERS
        # A diagnosis changes nothing, and is the first thing to run with whatever variables are at hand.
        if variable in sources.direct or (is_order and variable in sources.given and role != _READ_ONLY):
            raise BadInput(
                f"{_playbooks().get(role, role)} does not act on {variable}, so nothing was done. {_way_on(role, name)}"
            )
        if is_order or name in ("namespaces", "crds"):
            warnings.append(f"{variable} is set, but {_playbooks().get(role, role)} does not act on it.")
    return warnings


def _asked(variables: Mapping[str, Any], resolve: Callable[[Any], Any]) -> dict[str, str]:
    asked = {}
    for name in (OPTION_VARIABLES | set(HOOKS)) - _SETTINGS:
        try:
            value = value_of(variables, name, resolve)
        except AnsibleError:
            continue  # It may rest on variables that only its own playbook is given.
        if value not in (None, [], {}) and str(value).lower() not in _ANYWAY.get(name, ()):
            asked[name] = str(value).lower()
    return asked


def _heeded(role: str, asked: Mapping[str, str]) -> set[str]:
    heeded = variables_of(role) or set()
    if role == _READ_ONLY:
        heeded.add("expect_plan")  # Nothing that it does needs an approval.
    if role == _JOURNAL:
        heeded -= {name for name, state in _JOURNAL_STATES.items() if asked.get("state") != state}
        if asked.get("state") == "discarded":
            heeded.discard("operation")
    if role == "protect" and "disks" in asked:
        heeded.discard("save_objects")
    return heeded


def _way_on(role: str, name: str) -> str:
    if role == "protect" and name == "state":
        return (
            "To list or delete snapshots, give the same variables to: "
            "ansible localhost -m include_role -a name=lifeboat.k8s.cloud_disk_snapshot"
        )
    if role == _JOURNAL and name in _JOURNAL_STATES:
        return f"Leave it out, or add -e lifeboat_state={_JOURNAL_STATES[name]}, which does."
    playbooks = [
        playbook
        for other, playbook in _playbooks().items()
        if other != role and not playbook.startswith("recover_") and name in (variables_of(other) or ())
    ]
    return "Leave it out" + (f", or run a playbook that does: {listed(playbooks, most=12)}." if playbooks else ".")


def _playbooks() -> dict[str, str]:
    """Each playbook's name, by its role."""
    paths = sorted((_COLLECTION / "playbooks").glob("[a-z]*.yml"))
    return {load_yaml(path.read_text(encoding="utf-8"))[0]["vars"]["__lifeboat_role"]: path.stem for path in paths}
