"""The base of the classes that read and write journal entries, one for each type."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import ClassVar, Generic, Self, TypeVar

from .._kube.objects import Obj, Ref
from .entry import Entry, State
from .journal import JournalContents
from .undo import CannotUndo, LeftAsItIs, Undo

T = TypeVar("T")


class TypedEntry(ABC):
    """A view of one entry. It holds no copy, so whatever is set through it is stored when the entry is next saved."""

    TYPE: ClassVar[str]

    def __init__(self, entry: Entry) -> None:
        self.entry = entry

    @classmethod
    def among(cls, entries: Iterable[Entry], state: State | None = None) -> list[Self]:
        """Return views of those entries that have this type, and this state if one is given."""
        return [cls(entry) for entry in entries if entry.type == cls.TYPE and state in (None, entry.state)]

    @classmethod
    def in_journal(cls, journal: JournalContents, state: State | None = None) -> list[Self]:
        """Return views of the journal's entries of this type, oldest first. Raises if any record is damaged."""
        return [cls(entry) for entry in journal.entries(cls.TYPE, state)]

    @abstractmethod
    def undo(self) -> Undo:
        """Say how rollback undoes this entry, or why it does not. This neither reads nor writes the cluster."""


class Key(Generic[T]):
    """An attribute of a `TypedEntry` that is stored under `name`. `default` makes the value of an optional key."""

    def __init__(self, name: str, default: Callable[[], T] | None = None) -> None:
        self._name, self._default = name, default

    def __get__(self, view: TypedEntry, owner: type) -> T:
        if self._default is not None and self._name not in view.entry.data:
            return self._default()
        value: T = view.entry.data[self._name]
        return value

    def __set__(self, view: TypedEntry, value: T) -> None:
        view.entry.data[self._name] = value


class IrreversibleEntry(TypedEntry):
    """The base of the types that have no way back. Each entry stores the reason, as the user is to read it."""

    reason = Key[str]("cannot_undo", str)

    @classmethod
    def _new(cls, subjects: tuple[Ref, ...], data: Obj, reason: str) -> Entry:
        view = cls(Entry(cls.TYPE, subjects, dict(data)))
        view.reason = reason
        return view.entry

    def undo(self) -> Undo:
        if self.reason:
            return CannotUndo(self.reason)
        return LeftAsItIs("The entry gives no reason to pass on.")
