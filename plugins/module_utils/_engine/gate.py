"""The one gate. A write that can end data must be declared by its step, and is judged against the live cluster."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeAlias

from .._errors import LifeboatError
from .._kube.client import Client
from .._kube.fresh import FreshReads
from .._kube.objects import Obj, Ref
from .._kube.view import View
from .letting_go import Consent, Hazard, How, LetGo

# What follows from letting go of something is knowledge of resources, which the engine is handed.
Rules: TypeAlias = Callable[[View, Collection[LetGo], Consent], Iterable[Hazard]]


class Stopped(LifeboatError):
    """The gate did not let a write through."""


class Gate:
    def __init__(self, client: Client, rules: Rules) -> None:
        self.consent = Consent()
        self._rules, self._reads = rules, FreshReads(client)
        self._is_planning = False
        self._thread, self._lock = threading.local(), threading.Lock()

    def hazards(self, seen: View, let_go: Collection[LetGo], consent: Consent) -> list[Hazard]:
        if not let_go:
            return []
        return list(dict.fromkeys(self._rules(seen, let_go, consent)))

    @contextmanager
    def planning(self) -> Iterator[None]:
        """Refuse every write, as long as a planner or an operation's own code runs."""
        was, self._is_planning = self._is_planning, True
        try:
            yield
        finally:
            self._is_planning = was

    @contextmanager
    def step(self, declared: Collection[LetGo]) -> Iterator[None]:
        """Let this thread make the declared writes. What no request shows, such as stopping pods, is judged now."""
        self._judge([each for each in declared if each.how in ("stop", "cause")])
        self._thread.declared = declared
        try:
            yield
        finally:
            self._thread.declared = ()

    def allow_erasing(self, *uids: str) -> None:
        """Extend the consent to objects that a step has shown to be covered by it, or to be saved."""
        with self._lock:
            self.consent = replace(self.consent, uids=self.consent.uids.union(uids))

    def before_write(self) -> None:
        if self._is_planning:
            raise Stopped("A planner tried to write, and nothing was sent. This is a fault of lifeboat.k8s.")

    def before_letting_go(self, how: How, ref: Ref, obj: Obj) -> None:
        if not {LetGo(how, ref), LetGo(how, replace(ref, name=""))}.intersection(self._declared):
            raise Stopped(f"No step declared this {how} of {ref}, so it was not sent. This is a fault of lifeboat.k8s.")
        self._judge([LetGo(how, ref, obj)])

    @property
    def _declared(self) -> Collection[LetGo]:
        """What the step that this thread is running has declared."""
        return getattr(self._thread, "declared", ())

    def _judge(self, let_go: Collection[LetGo]) -> None:
        if found := self.hazards(self._reads.view(), let_go, self.consent):
            raise Stopped(" ".join(str(hazard.refusal()) for hazard in found[:3]))
