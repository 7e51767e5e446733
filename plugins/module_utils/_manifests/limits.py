"""The limits on manifests, checked from the parsers' events so that nothing large or deep is ever built."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from .._errors import BadInput

MOST_BYTES = 32 * 2**20
MOST_OBJECTS = 5000
MOST_VALUES = 2_000_000  # Keys count too.
MOST_DEPTH = 100
# What aliases may add to one file, counted in characters.
MOST_ALIASED = 4_000_000


@dataclass
class Tally:
    """All that one run has read."""

    size: int = 0
    objects: int = 0
    values: int = 0

    def add(self, source: object, *, size: int = 0, objects: int = 0, values: int = 0) -> None:
        self.size, self.objects, self.values = self.size + size, self.objects + objects, self.values + values
        for passed, limit in (
            (self.size > MOST_BYTES, f"{MOST_BYTES >> 20} MiB"),
            (self.objects > MOST_OBJECTS, f"{MOST_OBJECTS} objects"),
            (self.values > MOST_VALUES, f"{MOST_VALUES:,} keys and values"),
        ):
            if passed:
                raise PastLimit(f"With {source}, the manifests pass the limit of {limit}. Split the set.")


class PastLimit(BadInput):
    """The manifests are too large as a whole, so no one file is at fault."""


@dataclass(slots=True)
class _Open:
    """A mapping or a sequence that has not ended yet."""

    anchor: str | None
    start: int
    deepest: int
    # Its entries are objects: it is the stream, a sequence of objects, or the `items` of one.
    holds_objects: bool
    is_object: bool
    objects: int = 0
    is_list: bool = False


def measure_yaml(events: Iterable[Any], source: str, tally: Tally) -> None:  # noqa: C901
    """One flat loop, since it runs millions of times."""
    from yaml import AliasEvent, CollectionEndEvent, CollectionStartEvent, MappingStartEvent, ScalarEvent

    anchored: dict[str, tuple[int, int]] = {}
    opened = [_Open(None, 0, 0, True, False)]
    size = aliased = values = 0
    last = ""
    for event in events:
        values += 1
        if type(event) is ScalarEvent:
            if last == "kind" and opened[-1].is_object:
                opened[-1].is_list = event.value.endswith("List")
            last = event.value
            size += len(last) + 2
            if event.anchor:
                anchored[event.anchor] = (len(last) + 2, 0)
        elif isinstance(event, CollectionStartEvent):
            outer, is_mapping = opened[-1], type(event) is MappingStartEvent
            holds = not is_mapping and (outer.holds_objects or (outer.is_object and last == "items"))
            opened.append(_Open(event.anchor, size, len(opened), holds, is_mapping and outer.holds_objects))
            anchored.pop(event.anchor or "", None)
            size, last = size + 2, ""
            if len(opened) > MOST_DEPTH + 1:
                raise too_deep(_place(event, source))
        elif isinstance(event, CollectionEndEvent):
            ended, outer = opened.pop(), opened[-1]
            values, last = values - 1, ""
            outer.deepest = max(outer.deepest, ended.deepest)
            if ended.anchor:
                anchored[ended.anchor] = (size - ended.start, ended.deepest - len(opened) + 1)
            is_one = ended.is_object and not ended.is_list
            outer.objects += int(size > ended.start + 2) if is_one else ended.objects
            # kubectl writes a List's kind after its items, and no other object has so many.
            if outer.objects > MOST_OBJECTS:
                tally.add(source, objects=outer.objects)
        elif type(event) is AliasEvent:
            if event.anchor not in anchored:
                raise BadInput(
                    f"{_place(event, source)}: the alias *{event.anchor} names no anchor that ends before it."
                )
            added, height = anchored[event.anchor]
            size, aliased, last = size + added, aliased + added, ""
            opened[-1].objects += opened[-1].holds_objects
            opened[-1].deepest = max(opened[-1].deepest, len(opened) - 1 + height)
            if aliased > MOST_ALIASED:
                limit = f"{MOST_ALIASED:,} characters, which is the limit"
                raise BadInput(f"{_place(event, source)}: its aliases expand to more than {limit}.")
            if opened[-1].deepest > MOST_DEPTH:
                raise too_deep(_place(event, source))
        if values > 10_000:
            tally.add(source, values=values)
            values = 0
    tally.add(source, objects=opened[0].objects, values=values)


@dataclass(frozen=True, slots=True)
class Outline:
    """What is kept of a JSON value while it is measured."""

    objects: int
    values: int
    depth: int

    @classmethod
    def of_mapping(cls, mapping: dict[str, Any]) -> Outline:
        inner = cls.of(list(mapping.values()))
        is_list = "items" in mapping and str(mapping.get("kind")).endswith("List")
        return cls(
            cls.of(mapping["items"]).objects if is_list else bool(mapping), inner.values + len(mapping), inner.depth
        )

    @classmethod
    def of(cls, value: Any) -> Outline:
        if not isinstance(value, list):
            return value if isinstance(value, cls) else cls(0, 1, 0)
        objects, values, depth = 0, len(value) + 1, 0
        for item in value:
            if type(item) is cls or type(item) is list:
                inner = cls.of(item)
                objects, values, depth = objects + inner.objects, values + inner.values - 1, max(depth, inner.depth)
        return cls(objects, values, depth + 1)


def too_deep(where: str) -> BadInput:
    return BadInput(f"{where}: it is nested more than {MOST_DEPTH} levels deep, which is the limit.")


def _place(event: Any, source: str) -> str:
    return f"{source}, line {event.start_mark.line + 1}"
