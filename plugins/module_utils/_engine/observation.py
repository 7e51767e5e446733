"""What a planner reads."""

from __future__ import annotations

from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from .._kube.errors import Forbidden, Invalid, NotFound, ServerError
from .._kube.view import View
from .context import Context
from .journal import JournalContents
from .letting_go import Consent, Hazard, LetGo


class Observation(View):
    """The cluster and its journal, as a planner sees them."""

    def __init__(self, context: Context) -> None:
        super().__init__(context.client)
        self._journal, self._gate, self.concurrency = context.journal, context.gate, context.concurrency

    @property
    def consent(self) -> Consent:
        return self._gate.consent

    def hazards(self, let_go: Collection[LetGo], *, unforced: bool = False) -> list[Hazard]:
        """Return what the gate would say to these once Retain is set, so that a plan can refuse at once."""
        consent = replace(self.consent, force=False) if unforced else self.consent
        return [hazard for hazard in self._gate.hazards(self, let_go, consent) if not hazard.may_pass]

    def read_ahead(self, *reads: Callable[[], object]) -> None:
        """Fill the view by reads side by side, to spare round trips. One that is refused fails when it is needed."""

        def attempt(read: Callable[[], object]) -> None:
            with suppress(Forbidden, Invalid, NotFound, ServerError):
                read()

        if self.concurrency > 1:
            with ThreadPoolExecutor(self.concurrency) as pool:
                list(pool.map(attempt, reads))

    @cached_property
    def unfinished(self) -> JournalContents:
        return self._journal.read(only_open=True)

    @cached_property
    def history(self) -> JournalContents:
        return self._journal.read()
