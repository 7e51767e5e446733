"""Find and merge kubeconfig files the way kubectl does.

The kubernetes package merges too, but lets the last file choose the context, where kubectl takes the first.
"""

from __future__ import annotations

import copy
import os
import re
from dataclasses import dataclass
from pathlib import Path

from .._errors import BadInput
from .._text import did_you_mean, listed
from .objects import Obj, dig

_SECTIONS = {"clusters": "cluster", "users": "user", "contexts": "context"}
_PATH_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


@dataclass(frozen=True)
class KubeContext:
    name: str
    cluster: Obj
    user: Obj
    namespace: str = ""
    # Where a refreshed token is saved. A kubeconfig that came as content has no file.
    user_name: str = ""
    user_file: Path | None = None


def find_context(source: object, name: str | None) -> KubeContext | None:
    """The chosen context, or None when no kubeconfig was named and none exists."""
    source = parsed_if_content(source)
    files = {} if isinstance(source, dict) else {path: _read(path) for path in _paths(source)}
    configs = [copy.deepcopy(source)] if isinstance(source, dict) else list(files.values())
    if not configs:
        if name:
            raise BadInput(f"The context {name} was asked for, but no kubeconfig was found. Set KUBECONFIG.")
        return None
    clusters, users, contexts = (_merged(configs, section) for section in _SECTIONS)
    name = name or next((str(config["current-context"]) for config in configs if config.get("current-context")), None)
    if not name:
        raise BadInput(f"The kubeconfig has no current context. Set lifeboat_context to one of: {', '.join(contexts)}")
    if name not in contexts:
        hint = did_you_mean(str(name), contexts) or f" It has: {listed(contexts, most=10) or 'none'}."
        raise BadInput(f"The kubeconfig has no context named {name}.{hint}")
    cluster = clusters.get(str(contexts[name].get("cluster")))
    if not cluster or not cluster.get("server"):
        raise BadInput(f"The context {name} names a cluster that has no server in the kubeconfig.")
    user = str(contexts[name].get("user"))
    file = next((path for path, config in files.items() if user in _merged([config], "users")), None)
    return KubeContext(name, cluster, users.get(user, {}), str(contexts[name].get("namespace") or ""), user, file)


def parsed_if_content(source: object) -> object:
    """A kubeconfig that came as text, from a vault or a survey, as a dictionary. It must never be shown as a path."""
    if isinstance(source, str) and is_content(source):
        return _parse(source, "that was given as text")
    return source


def is_content(source: object) -> bool:
    """Whether this is a kubeconfig itself, and not the name of one."""
    if isinstance(source, str):
        return bool(re.search(r"\n|clusters:\s|^\{", source.strip()))
    return isinstance(source, dict)


def users_path(text: str) -> Path:
    """Ansible runs a module in its playbook's folder, but people mean the folder in which they typed the command."""
    path = Path(os.path.expanduser(text.strip()))
    typed = Path(os.environ.get("LIFEBOAT_START_FOLDER", "")) / path
    return (path if os.path.exists(path) and not os.path.exists(typed) else typed).absolute()


def _paths(source: object) -> list[Path]:
    if isinstance(source, list) and all(isinstance(part, str) for part in source):
        source = os.pathsep.join(source)
    if source and not isinstance(source, str):
        raise BadInput("lifeboat_kubeconfig must be a file's name, several of them, or a kubeconfig's content.")
    named = str(source or "").strip() or os.environ.get("KUBECONFIG", "").strip()
    paths = [users_path(part) for part in (named or "~/.kube/config").split(os.pathsep) if part.strip()]
    found = [path for path in paths if os.path.isfile(path)]
    if named and not found:
        raise BadInput(f"The kubeconfig {listed(paths)} does not exist. Check KUBECONFIG or lifeboat_kubeconfig.")
    return found


def _read(path: Path) -> Obj:
    try:
        config = _parse(path.read_bytes(), str(path))
    except OSError as error:
        raise BadInput(f"The kubeconfig {path} cannot be read: {error.strerror}.") from error
    for section in ("clusters", "users"):
        for body in _merged([config], section).values():
            _anchor_paths(body, path.parent)
    return config


def _parse(content: str | bytes, origin: str) -> Obj:
    import yaml  # Comes with the kubernetes package, whose absence has been reported by now.

    try:
        config = yaml.safe_load(content) or {}
    except yaml.YAMLError as error:
        # The parser's own message quotes the line, which may hold a token.
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise BadInput(f"The kubeconfig {origin} is not valid YAML{where}.") from None
    if not isinstance(config, dict):
        raise BadInput(f"The kubeconfig {origin} is no kubeconfig: it has no clusters, users and contexts.")
    return config


def _anchor_paths(body: Obj, folder: Path) -> None:
    for key in _PATH_KEYS:
        if body.get(key):
            body[key] = str(folder / str(body[key]))
    command = dig(body, "exec", "command")
    if isinstance(command, str) and os.sep in command:
        body["exec"] = {**body.get("exec", {}), "command": str(folder / command)}


def _merged(configs: list[Obj], section: str) -> dict[str, Obj]:
    merged: dict[str, Obj] = {}
    for config in configs:
        items = config.get(section) or []
        for item in items if isinstance(items, list) else [{}]:
            body = (item.get(_SECTIONS[section]) or {}) if isinstance(item, dict) and "name" in item else None
            if not isinstance(body, dict):
                raise BadInput(f"The kubeconfig's {section} must be a list of name and {_SECTIONS[section]} entries.")
            merged.setdefault(str(item["name"]), body)
    return merged
