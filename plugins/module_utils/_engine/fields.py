"""Changes to single fields that can be put back: replica counts, failure policies, affinities."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

from .._errors import LifeboatError
from .._kube.access import may
from .._kube.objects import Obj, Ref
from .._text import listed
from .context import Context
from .entry import Entry
from .plan import Outcome, Step
from .typed_entry import Key, TypedEntry

# Each element is a key, or {"name": ...} for the item of a list that has that name.
Path: TypeAlias = tuple[str | dict[str, str], ...]


@dataclass(frozen=True)
class Field:
    """None, as a value, means that the field is absent."""

    path: Path
    before: Any
    after: Any


@dataclass(frozen=True)
class FieldChange:
    """Fields of one object, which are set together in one write, and put back together in another."""

    target: Ref
    fields: tuple[Field, ...]

    def is_in_effect(self, obj: Obj) -> bool:
        return all(read(obj, item.path) == item.after for item in self.fields)

    def step(self, action: str, detail: str) -> Step:
        return Step(action, self.target, detail, self.make, may("get patch", self.target.kind, self.target.namespace))

    def undo_step(self, action: str, detail: str) -> Step:
        return Step(action, self.target, detail, self.undo, may("get patch", self.target.kind, self.target.namespace))

    def make(self, context: Context) -> Outcome:
        obj = context.client.get_same(self.target)
        if obj is None:
            raise LifeboatError(f"{self.target} was deleted or replaced meanwhile. Run the same command again.")

        def change(current: Obj) -> None:
            for item in self.fields:
                if read(current, item.path) not in (item.before, item.after):
                    raise LifeboatError(f"Its {item.path[-1]} changed meanwhile. Run the same command again.")
                write(current, item.path, item.after)

        # Fields that are set together guard each other, so a webhook must not let one through without the rest.
        dry_runs = (True, False) if len(self.fields) > 1 else (False,)
        for dry_run in dry_runs:
            reply = context.client.edit(self.target.kind, obj, change, dry_run=dry_run)
            if undone := [str(item.path[-1]) for item in self.fields if read(reply, item.path) != item.after]:
                raise LifeboatError(
                    f"The server undoes the change to its {listed(undone)}. Exempt it from the mutating webhook or "
                    "policy that does so, and run the same command again."
                )
        return Outcome(changed=not self.is_in_effect(obj))

    def undo(self, context: Context) -> Outcome:
        """Put the fields back. One that someone else has set since then is left as they set it."""
        obj = context.client.get_same(self.target)
        if obj is None:
            return Outcome("It no longer exists, so there is nothing to put back.", changed=False)

        def change(current: Obj) -> None:
            for item in self.fields:
                if read(current, item.path) == item.after:
                    write(current, item.path, item.before)

        result = context.client.edit(self.target.kind, obj, change)
        if any(read(result, item.path) != item.before for item in self.fields):
            return Outcome("Something else has changed it since, and that change is kept.", changed=result is not obj)
        return Outcome(changed=result is not obj)


class FieldChangeEntry(TypedEntry):
    """The base of the entry types that can hold a change to fields of their first subject."""

    _fields = Key[list[Obj]]("fields")

    @property
    def has_change(self) -> bool:
        return "fields" in self.entry.data

    @property
    def change(self) -> FieldChange:
        fields = (Field(tuple(item["path"]), item["before"], item["after"]) for item in self._fields)
        return FieldChange(self.entry.subjects[0], tuple(fields))

    def set_fields(self, fields: Iterable[Field]) -> None:
        self._fields = [{"path": list(item.path), "before": item.before, "after": item.after} for item in fields]

    @classmethod
    def of_change(cls, change: FieldChange, *also_about: Ref) -> Self:
        view = cls(Entry(cls.TYPE, (change.target, *also_about), {}))
        view.set_fields(change.fields)
        return view


def read(obj: Obj, path: Path) -> Any:
    value: Any = obj
    for key in path:
        if value is None:
            break
        value = value.get(key) if isinstance(key, str) else next((i for i in value if i["name"] == key["name"]), None)
    return value


def write(obj: Obj, path: Path, value: Any) -> None:
    parent, key = read(obj, path[:-1]), str(path[-1])
    if value is None:
        if parent:
            parent.pop(key, None)
    elif parent is not None:
        parent[key] = value
    elif isinstance(path[-2], str):
        write(obj, path[:-1], {key: value})
