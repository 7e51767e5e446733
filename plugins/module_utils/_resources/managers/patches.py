"""A merge patch as fields that can be put back exactly, and as a command."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterable, Iterator
from typing import Any

from ..._engine.fields import Field, read
from ..._kube.objects import Obj, Ref

# The server drops these when they are empty, so nothing is left of one that a pause has made.
_SELF_CLEANING = (("metadata",), ("metadata", "labels"), ("metadata", "annotations"))


def fields_of(obj: Obj, patch: Obj, above: tuple[str, ...] = ()) -> Iterator[Field]:
    """A mapping that the patch creates is one field, so that putting it back leaves no empty shell."""
    for key, value in patch.items():
        path = (*above, key)
        before = read(obj, path)
        if isinstance(value, dict) and (isinstance(before, dict) or path in _SELF_CLEANING):
            yield from fields_of(obj, value, path)
        elif before != (after := _without_removals(value)):
            yield Field(path, before, after)


def undoing(fields: Iterable[Field]) -> Obj:
    patch: Obj = {}
    for item in fields:
        parent = patch
        for key in item.path[:-1]:
            parent = parent.setdefault(str(key), {})
        parent[str(item.path[-1])] = item.before
    return patch


def removing(patch: Obj) -> Obj:
    return {key: removing(value) if isinstance(value, dict) else None for key, value in patch.items()}


def patch_command(ref: Ref, patch: Obj) -> str:
    place = ["-n", ref.namespace] if ref.namespace else []
    # Flux takes back whatever kubectl has written under its own name.
    words = ["kubectl", *place, "patch", ref.kind.resource, ref.name, "--field-manager=flux-client-side-apply"]
    return shlex.join([*words, "--type=merge", "-p", json.dumps(patch, separators=(",", ":"))])


def in_words(fields: Iterable[Field]) -> str:
    def one(item: Field) -> str:
        name = ".".join(map(str, item.path)).removeprefix("metadata.")
        if item.after is None:
            return f"remove {name}"
        return f"change {name}" if isinstance(item.after, list) else f"set {name} to {json.dumps(item.after)}"

    return ", ".join(map(one, fields))


def _without_removals(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    kept = {key: inner for key in value if (inner := _without_removals(value[key])) is not None}
    return kept or None
