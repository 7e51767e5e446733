"""Bytes to plain values: YAML or JSON, read as kubectl reads it. The parsers turn the bytes into text."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

from .._errors import BadInput, MissingLibrary
from .limits import MOST_DEPTH, MOST_VALUES, Outline, Tally, measure_yaml, too_deep

_TAG = "tag:yaml.org,2002:"
_BUILT = "built"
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


@dataclass(frozen=True)
class Measured:
    """A file's content that is within the limits, and so may be built."""

    content: bytes
    source: str
    is_json: bool

    def values(self) -> list[tuple[int, Any]]:
        """Each document that is not empty, with the line on which it starts."""
        return _json_values(self.content) if self.is_json else _yaml_values(self.content, self.source)


def measured(content: bytes, source: str, tally: Tally) -> Measured:
    # Files that were joined have a byte-order mark at each joint.
    content = content.replace(b"\n" + codecs.BOM_UTF8, b"\n")
    outlines = _json_outlines(content, source)
    for line, outline in outlines:
        if outline.depth > MOST_DEPTH:
            raise too_deep(f"{source}, line {line}")
        tally.add(source, objects=outline.objects, values=outline.values)
    if not outlines:
        with _yaml_errors(content, source):
            measure_yaml(iter(_loader()(content).get_event, None), source, tally)
    return Measured(content, source, bool(outlines))


def _json_outlines(content: bytes, source: str) -> list[tuple[int, Outline]]:
    """Empty if it is not JSON, which leaves it to the YAML parser."""
    # The JSON parser builds every array. The YAML parser reads JSON too, and can stop at the limit.
    if content.count(b",") + content.count(b"[") + content.count(b"{") > MOST_VALUES:
        return []
    try:
        return [(line, Outline.of(value)) for line, value in _json_values(content, object_hook=Outline.of_mapping)]
    except json.JSONDecodeError as error:
        if source.lower().endswith(".json") and error.doc.lstrip().startswith(("{", "[")):
            raise BadInput(f"{source}, line {error.lineno}: this is not valid JSON: {error.msg}.") from error
        return []
    except (ValueError, RecursionError):
        return []


def _json_values(content: bytes, **options: Any) -> list[tuple[int, Any]]:
    return list(json.loads(content, cls=_JSONStream, **options))


class _JSONStream(json.JSONDecoder):
    """Reads one value after another, as `jq` writes them."""

    def decode(self, s: str, *_: Any) -> Iterator[tuple[int, Any]]:
        position, counted, line = 0, 0, 1
        while (space := _SPACE.match(s, position)) and space.end() < len(s):
            line += s.count("\n", counted, space.end())
            counted = space.end()
            if s[counted] not in "{[":
                raise json.JSONDecodeError("Expecting an object", s, counted)
            value, position = self.raw_decode(s, counted)
            yield line, value


def _yaml_values(content: bytes, source: str) -> list[tuple[int, Any]]:
    values = []
    with _yaml_errors(content, source):
        loader = _loader()(content)
        while loader.check_node():
            node = loader.get_node()
            _refuse_joined(node, source)
            if (value := loader.construct_document(node)) is not None:
                values.append((node.start_mark.line + 1, value))
    return values


@contextmanager
def _yaml_errors(content: bytes, source: str) -> Iterator[None]:
    try:
        import yaml
    except ImportError as error:
        raise MissingLibrary("PyYAML", "to read manifests") from error
    try:
        yield
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise BadInput(
            f"{source}, line {line}: this is not UTF-8 text, or UTF-16 with a byte-order mark: {error.reason}. "
            "Save it as UTF-8."
        ) from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        opened = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        hint = _hint(content, line)
        raise BadInput(f"{source}, line {line}: this is not valid YAML: {error.problem}{opened}.{hint}") from error
    except ValueError as error:
        raise BadInput(f"{source}: this is not valid YAML: {error}.") from error


def _hint(content: bytes, line: int) -> str:
    nearby = b"\n".join(content.split(b"\n", line)[max(line - 2, 0) : line])
    return next((f" {advice}" for pattern, advice in _HINTS.items() if re.search(pattern.encode(), nearby, re.M)), "")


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

    fast = getattr(yaml, "CSafeLoader", None)
    # The composer in Python lets each item of a List be built as it ends. Its nodes take ten times the memory.
    bases = (yaml.composer.Composer, fast) if fast else (yaml.SafeLoader,)

    def start(self: Any, content: bytes) -> None:
        bases[-1].__init__(self, content)
        self.anchors, self.path = {}, []

    members = {"yaml_implicit_resolvers": {}, "__init__": start, "compose_node": _compose_node}
    loader: Any = type("KubernetesLoader", bases, members)
    loader.add_constructor(_BUILT, lambda _, node: node.value)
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


def _compose_node(loader: Any, parent: Any, index: Any) -> Any:
    import yaml

    loader.path.append(index)
    node = yaml.composer.Composer.compose_node(loader, parent, index)
    loader.path.pop()
    outer = loader.path
    if isinstance(index, int) and (len(outer) == 1 or (len(outer) == 2 and getattr(outer[1], "value", "") == "items")):
        return yaml.ScalarNode(_BUILT, loader.construct_document(node))
    return node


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
