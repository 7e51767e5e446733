"""Bytes to plain values: YAML or JSON in any Unicode encoding, read as kubectl reads it."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from .._errors import BadInput, MissingLibrary

MOST_DEPTH = 100
# What aliases may add to one file, counted in characters.
MOST_ALIASED = 4_000_000

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_TAG = "tag:yaml.org,2002:"
# Kubernetes' YAML has no dates and no base 60, takes y and n as booleans, and knows 0o644 and 1e3.
_PLAIN_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"[yYnN]|yes|Yes|YES|no|No|NO|true|True|TRUE|false|False|FALSE|on|On|ON|off|Off|OFF",
    "int": r"[-+]?(0b[01_]+|0o?[0-7_]+|0x[0-9a-fA-F_]+|0|[1-9][0-9_]{0,30})",
    "float": r"[-+]?(\.[0-9]+|[0-9]{1,30}(\.[0-9]*)?)([eE][-+]?[0-9]{1,2})?",
    "merge": r"<<",
}
_HINTS = {
    r"^ *\t": "Indent with spaces, not tabs.",
    "\u00a0": "There is a no-break space, as text copied from a web page has. Replace it with a space.",
    r"^```": "Remove the Markdown fence.",
    r"^\s*//": "Remove the // comment.",
    r"\{\{": "If it is a Helm chart, save the output of `helm template` and give that.",
}
_SPACE = re.compile(r"\s*")


def values_in(content: bytes, source: str) -> list[tuple[int, Any]]:
    """Each document that is not empty, with the line on which it starts."""
    text = _text(content, source)
    if text.lstrip().startswith(("{", "[")):
        try:
            return list(_json_values(text))
        except (ValueError, RecursionError) as error:
            # YAML in flow style starts in the same way.
            if isinstance(error, json.JSONDecodeError) and source.lower().endswith(".json"):
                raise BadInput(f"{source}, line {error.lineno}: this is not valid JSON: {error.msg}.") from error
    return _yaml_values(text, source)


def _text(content: bytes, source: str) -> str:
    encoding = next((name for mark, name in _MARKS if content.startswith(mark)), "utf-8")
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{source}, line {line}: this is not {encoding.upper()} text. Save it as UTF-8.") from error
    # Files that were joined have a byte-order mark at each joint, and DOS tools end a file with Ctrl-Z.
    text = re.sub("(?m)^\ufeff+", "", re.sub(r"\r\n?", "\n", text)).rstrip("\x1a")
    if control := re.search("[\x00-\x08\x0b\x0c\x0e-\x1f]", text):
        line = text.count("\n", 0, control.start()) + 1
        raise BadInput(f"{source}, line {line}: it holds the control character {control[0]!r}. Save it as UTF-8 text.")
    return text


def _json_values(text: str) -> Iterator[tuple[int, Any]]:
    decoder = json.JSONDecoder()
    position, counted, line = 0, 0, 1
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        line += text.count("\n", counted, space.end())
        counted = space.end()
        value, position = decoder.raw_decode(text, counted)
        _limit_depth(value)
        yield line, value


def _limit_depth(value: Any, depth: int = 0) -> None:
    if isinstance(value, dict | list):
        if depth >= MOST_DEPTH:
            raise RecursionError
        for inner in value.values() if isinstance(value, dict) else value:
            _limit_depth(inner, depth + 1)


def _yaml_values(text: str, source: str) -> list[tuple[int, Any]]:
    try:
        import yaml
    except ImportError as error:
        raise MissingLibrary("PyYAML", "to read manifests") from error
    loader, values, line = _loader()(text), [], 1
    try:
        _limit_size(yaml.parse(text, _loader()), source)
        while loader.check_node():
            node = loader.get_node()
            line = node.start_mark.line + 1
            _refuse_joined(node, source)
            if (value := loader.construct_document(node)) is not None:
                values.append((line, value))
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        if opened := getattr(error, "context_mark", None):
            problem += f" ({getattr(error, 'context', '')} from line {opened.line + 1})"
        line = mark.line + 1 if mark else line
        raise BadInput(f"{source}, line {line}: this is not valid YAML: {problem}.{_hint(text, line)}") from error
    return values


def _hint(text: str, line: int) -> str:
    nearby = "\n".join(text.split("\n", line)[max(line - 2, 0) : line])
    return next((f" {advice}" for pattern, advice in _HINTS.items() if re.search(pattern, nearby, re.MULTILINE)), "")


def _limit_size(events: Iterator[Any], source: str) -> None:
    """From the parser's events, so that nothing large or deep is ever built."""
    anchored: dict[str, tuple[int, int]] = {}
    opened: list[tuple[str | None, int]] = []
    deepest = [0]
    size = aliased = 0
    for event in events:
        name, where = type(event).__name__, f"{source}, line {event.start_mark.line + 1}"
        if name in ("MappingStartEvent", "SequenceStartEvent"):
            opened.append((event.anchor, size))
            deepest.append(len(opened))
            anchored.pop(event.anchor, None)
            size += 2
        elif name in ("MappingEndEvent", "SequenceEndEvent"):
            (anchor, start), reached = opened.pop(), deepest.pop()
            deepest[-1] = max(deepest[-1], reached)
            anchored[anchor or ""] = (size - start, reached - len(opened))
        elif name == "ScalarEvent":
            anchored[event.anchor or ""] = (len(event.value) + 2, 0)
            size += len(event.value) + 2
        elif name == "AliasEvent":
            if event.anchor not in anchored:
                raise BadInput(f"{where}: the alias *{event.anchor} names no anchor that ends before it.")
            added, height = anchored[event.anchor]
            size, aliased = size + added, aliased + added
            deepest[-1] = max(deepest[-1], len(opened) + height)
        if aliased > MOST_ALIASED:
            raise BadInput(f"{where}: its aliases expand to more than {MOST_ALIASED:,} characters, which is the limit.")
        if deepest[-1] > MOST_DEPTH:
            raise BadInput(f"{where}: it is nested more than {MOST_DEPTH} levels deep, which is the limit.")


def _refuse_joined(node: Any, source: str) -> None:
    """Without this, the second of two objects with no `---` between them would silently replace the first."""
    seen = set()
    for key, _ in node.value if node.id == "mapping" else ():
        if key.value in ("apiVersion", "kind", "metadata"):
            if key.value in seen:
                where = f"{source}, line {key.start_mark.line + 1}"
                raise BadInput(f"{where}: {key.value} appears twice in one document. Is a `---` line missing?")
            seen.add(key.value)


@cache
def _loader() -> Any:
    import yaml

    base = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    loader: Any = type("KubernetesLoader", (base,), {"yaml_implicit_resolvers": {}})
    for name, pattern in _PLAIN_SCALARS.items():
        loader.add_implicit_resolver(_TAG + name, re.compile(rf"(?:{pattern})\Z"), None)
    loader.add_constructor(_TAG + "bool", lambda _, node: node.value.lower() in ("y", "yes", "true", "on"))
    loader.add_constructor(_TAG + "int", lambda _, node: _integer(node.value))
    loader.add_constructor(_TAG + "float", lambda _, node: _number(node.value))
    loader.add_constructor(_TAG + "map", _mapping)
    loader.add_constructor(_TAG + "set", _mapping)
    for name in ("timestamp", "binary"):
        loader.add_constructor(_TAG + name, lambda _, node: str(node.value))
    return loader


def _integer(text: str) -> int:
    digits = text.replace("_", "")
    return int(digits, 8) if re.fullmatch(r"[-+]?0[0-7]+", digits) else int(digits, 0)


def _number(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() else number


def _mapping(loader: Any, node: Any) -> dict[str, Any]:
    import yaml

    for key, _ in node.value if node.id == "mapping" else ():
        # Such a line looks indented, and would silently belong to another mapping.
        if key.id == "scalar" and key.value.startswith("\u00a0"):
            raise yaml.MarkedYAMLError(problem="the indentation is not made of spaces", problem_mark=key.start_mark)
    pairs = loader.construct_mapping(node, deep=True).items()
    return {key if isinstance(key, str) else json.dumps(key): value for key, value in pairs}
