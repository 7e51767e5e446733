"""Find and merge kubeconfig files the way kubectl does.

The kubernetes package merges too, but lets the last file choose the context, where kubectl takes the first.
"""

from __future__ import annotations

import copy
import os
from dataclasses import dataclass
from pathlib import Path

from .._errors import BadInput
from .._text import did_you_mean
from .objects import Obj, dig

_SECTIONS = {"clusters": "cluster", "users": "user", "contexts": "context"}
_PATH_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


@dataclass(frozen=True)
class Context:
    name: str
    cluster: Obj
    user: Obj
    namespace: str = ""


def find_context(source: str | Obj | None, name: str | None) -> Context | None:
    """The chosen context, or None when no kubeconfig was named and none exists."""
    configs = [copy.deepcopy(source)] if isinstance(source, dict) else [_read(path) for path in _paths(source)]
    if not configs:
        if name:
            raise BadInput(f"The context {name} was asked for, but no kubeconfig was found. Set KUBECONFIG.")
        return None
    clusters, users, contexts = (_merged(configs, section) for section in _SECTIONS)
    name = name or next((config["current-context"] for config in configs if config.get("current-context")), None)
    if not name:
        raise BadInput(f"The kubeconfig has no current context. Set lifeboat_context to one of: {', '.join(contexts)}")
    if name not in contexts:
        raise BadInput(f"The kubeconfig has no context named {name}.{did_you_mean(name, contexts)}")
    cluster = clusters.get(contexts[name].get("cluster", ""))
    if not cluster or not cluster.get("server"):
        raise BadInput(f"The context {name} names a cluster that has no server in the kubeconfig.")
    return Context(name, cluster, users.get(contexts[name].get("user", ""), {}), contexts[name].get("namespace") or "")


def _paths(source: str | None) -> list[Path]:
    named = source or os.environ.get("KUBECONFIG")
    paths = [Path(part).expanduser() for part in (named or "~/.kube/config").split(os.pathsep) if part]
    found = [path for path in paths if path.is_file()]
    if named and not found:
        raise BadInput(f"The kubeconfig {named} does not exist. Check KUBECONFIG or lifeboat_kubeconfig.")
    return found


def _read(path: Path) -> Obj:
    import yaml  # Comes with the kubernetes package, whose absence has been reported by now.

    try:
        config = yaml.safe_load(path.read_bytes()) or {}
    except OSError as error:
        raise BadInput(f"The kubeconfig {path} cannot be read: {error.strerror}.") from error
    except yaml.YAMLError as error:
        # The parser's own message quotes the line, which may hold a token.
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise BadInput(f"The kubeconfig {path} is not valid YAML{where}.") from None
    if not isinstance(config, dict):
        raise BadInput(f"The file {path} is not a kubeconfig.")
    for section in ("clusters", "users"):
        for body in _merged([config], section).values():
            _anchor_paths(body, path.absolute().parent)
    return config


def _anchor_paths(body: Obj, folder: Path) -> None:
    for key in _PATH_KEYS:
        if body.get(key):
            body[key] = str(folder / body[key])
    command = dig(body, "exec", "command")
    if command and os.sep in command:
        body["exec"]["command"] = str(folder / command)


def _merged(configs: list[Obj], section: str) -> dict[str, Obj]:
    merged: dict[str, Obj] = {}
    for config in configs:
        for item in config.get(section) or []:
            if not isinstance(item, dict) or "name" not in item:
                raise BadInput(f"An entry under {section} in the kubeconfig has no name.")
            merged.setdefault(str(item["name"]), item.get(_SECTIONS[section]) or {})
    return merged
