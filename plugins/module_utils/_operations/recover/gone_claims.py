"""PVCs that an earlier repair found Terminating, and that went before it had begun on them."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress

from ..._engine.observation import Observation
from ..._errors import LifeboatError
from ..._kube.kinds import NAMESPACE, PVC
from ..._kube.objects import Ref, annotations_of, is_terminating, namespace_of, uid_of
from ..._resources.volumes.copies import copies_in
from ..._resources.volumes.pairs import CLAIM_TO_REPAIR, Pair, reserved_for, reserved_uid
from ..._resources.volumes.selection import Selected, left_in_journal


def claims_to_bring_back(seen: Observation, selected: Selected) -> list[Pair]:
    """Return the deleted PVCs to bring back, as they were. One counts only while its namespace exists."""
    pairs = [*_noted_on_volumes(selected), *_noted_in_journal(seen, selected)]
    homes = ((pair, seen.read(Ref(NAMESPACE, "", namespace_of(pair.claim or {})))) for pair in pairs)
    return [pair for pair, home in homes if home and not is_terminating(home)]


def _noted_on_volumes(selected: Selected) -> Iterator[Pair]:
    for pair in selected.pairs:
        if (pair.is_released or pair.claim is None) and (text := annotations_of(pair.volume).get(CLAIM_TO_REPAIR)):
            with suppress(ValueError):  # Anyone may have edited it.
                claim = json.loads(text)
                if reserved_uid(pair.volume) in ("", uid_of(claim)) and Ref.of(PVC, claim) == reserved_for(pair.volume):
                    yield Pair(pair.volume_ref, Ref.of(PVC, claim), pair.volume, claim)


def _noted_in_journal(seen: Observation, selected: Selected) -> Iterator[Pair]:
    """For a PV that went with its PVC, or that was safe already, so that the repair wrote nothing on it."""
    try:
        copies = left_in_journal(selected, seen.history)
        newest = {uid_of(copy.volume): copy for copy in reversed(copies_in(seen.history))}
    except LifeboatError:
        return  # Whatever needs the journal fails with the cause.
    for copy in copies:
        if copy.is_for_repair and is_terminating(copy.volume):
            yield Pair(copy.volume_ref, copy.claim_ref, copy.volume, copy.claim)
    for pair in selected.pairs:
        last = newest.get(uid_of(pair.volume))
        if last is None or not last.is_for_repair or CLAIM_TO_REPAIR in annotations_of(pair.volume):
            continue
        is_its_own = reserved_uid(pair.volume) in ("", uid_of(last.claim))
        if is_its_own and reserved_for(pair.volume) == last.claim_ref and (pair.is_released or pair.claim is None):
            yield Pair(pair.volume_ref, last.claim_ref, pair.volume, last.claim)
