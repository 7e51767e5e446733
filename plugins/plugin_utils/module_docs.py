"""Read a module's documented options and its other texts, from its source."""

from __future__ import annotations

import ast
from pathlib import Path
from typing import Any

import yaml

_PLUGINS = Path(__file__).parent.parent
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def documented_options(module: str) -> dict[str, dict[str, Any]]:
    documentation = _yaml_constant(_PLUGINS / "modules" / f"{module}.py", "DOCUMENTATION")
    options: dict[str, dict[str, Any]] = {}
    for fragment in documentation.get("extends_documentation_fragment", []):
        file, _, part = fragment.removeprefix("lifeboat.k8s.").partition(".")
        options |= _yaml_constant(_PLUGINS / "doc_fragments" / f"{file}.py", part.upper() or "DOCUMENTATION")["options"]
    return options | (documentation.get("options") or {})


def module_text(module: str, name: str) -> str:
    """A module's DOCUMENTATION, EXAMPLES or RETURN."""
    return _constant(_PLUGINS / "modules" / f"{module}.py", name)


def load_yaml(text: str) -> Any:
    """With the fast parser, where PyYAML has it."""
    return yaml.load(text, Loader=_Loader)


def _yaml_constant(path: Path, name: str) -> Any:
    return load_yaml(_constant(path, name))


def _constant(path: Path, name: str) -> str:
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Assign) and getattr(node.targets[0], "id", "") == name:
            return str(ast.literal_eval(node.value))
    raise LookupError(f"{path} has no {name}")
