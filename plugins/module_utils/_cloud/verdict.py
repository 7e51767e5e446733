"""When "not found" may be believed.

An EBS handle and an in-tree Google volume do not say whose account the disk is in, and a wrong account or region
answers just as a deleted disk does.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from .handles import disk_key
from .model import DiskCheck, DiskRef

_WITNESSES = 200


def settle(
    look: Callable[[Sequence[DiskRef]], dict[DiskRef, DiskCheck]],
    left_a_trace: Callable[[Sequence[DiskRef]], set[DiskRef]],
    refs: Sequence[DiskRef],
    witnesses: Callable[[], Iterable[DiskRef]],
) -> dict[DiskRef, DiskCheck]:
    """Look `refs` up, and turn each `missing` that rests on a doubtful assumption into `unknown`."""
    checks = look(refs)
    if not (doubtful := _doubtful(checks, checks)):
        return checks
    clouds = {ref.cloud for ref in doubtful}
    others = [ref for ref in witnesses() if ref.cloud in clouds and ref not in checks]
    seen = {**look(others[:_WITNESSES]), **checks}
    doubtful = _doubtful(checks, seen)
    proven = {_place(checks[ref].ref) for ref in left_a_trace(doubtful)} if doubtful else set()
    for ref in doubtful:
        check = checks[ref]
        if _place(check.ref) in proven:
            continue
        absent = {
            disk_key(c.ref) for c in seen.values() if c.status == "missing" and _place(c.ref) == _place(check.ref)
        }
        if ref.cloud == "aws" and not ref.region:
            doubt = "Nothing confirms that region: set the aws option's region to the cluster's."
        elif ref.account:
            continue
        elif len(absent) > 1:
            doubt = f"None of the {len(absent)} disks looked up is there, so it may not be the cluster's account."
        else:
            checks[ref] = replace(check, reason=f"{check.reason} Make sure that this is the cluster's account.")
            continue
        checks[ref] = replace(check, status="unknown", reason=f"{check.reason} {doubt}")
    return checks


def _place(ref: DiskRef) -> tuple[str, str]:
    return ref.cloud, ref.region if ref.cloud == "aws" else ref.account


def _doubtful(checks: dict[DiskRef, DiskCheck], seen: dict[DiskRef, DiskCheck]) -> list[DiskRef]:
    proven = {_place(check.ref) for check in seen.values() if check.status == "present"}
    return [
        ref
        for ref, check in checks.items()
        if check.status == "missing"
        and (not ref.account or (ref.cloud == "aws" and not ref.region))
        and _place(check.ref) not in proven
    ]
