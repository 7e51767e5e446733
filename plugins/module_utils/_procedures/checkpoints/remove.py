"""Remove checkpoints from the store. Their snapshots must have gone first, since those need the Secrets."""

from __future__ import annotations

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial

from ..._engine.context import Context
from ..._engine.entry import DamagedRecord
from ..._engine.letting_go import LetGo, deleting
from ..._engine.plan import Outcome, Step
from ..._kube.access import may
from ..._kube.errors import Forbidden
from ..._kube.kinds import CONFIG_MAP, SECRET, Kind
from ..._kube.objects import Obj, Ref, labels_of, name_of
from ..._resources.checkpoints.format import HEADER, PART, header_name
from ..._resources.checkpoints.migration import Migration
from ..._resources.checkpoints.model import Checkpoint
from ..._resources.checkpoints.store import CheckpointStore


def remove_step(checkpoint: Checkpoint, home: str) -> Step:
    """Return the step that deletes its header. What only it has used goes by `drop_unused_step`."""

    def remove(context: Context) -> Outcome:
        if checkpoint.source == "saved":
            return Outcome(changed=Migration(context).remove(checkpoint))
        header = context.client.get(Ref(CONFIG_MAP, home, header_name(checkpoint.id)))
        if header:
            context.client.delete(CONFIG_MAP, header)
        return Outcome(changed=header is not None)

    needs = may("get delete", CONFIG_MAP, home)
    if checkpoint.source == "saved":
        needs += may("list patch", CONFIG_MAP, home)
        needs += may("get delete", SECRET, home) if checkpoint.secret_copies else ()
    target = replace(checkpoint.namespace, uid="")
    return Step("remove_checkpoint", target, f"Remove {checkpoint}", remove, needs, lets_go=_deleting_holders(home))


def drop_unused_step(namespace: Ref, home: str) -> Step:
    """Return the step that deletes the parts and the copies of Secrets that no checkpoint of this namespace names."""
    detail = "Delete what no checkpoint holds any more"
    return Step("drop_unused", namespace, detail, partial(_drop_unused, namespace.name), writes=False)


def unused_holders(context: Context, namespace: str) -> list[tuple[Kind, Obj]]:
    """Return the parts and copies that no header leads to. Headers are read last, since they are written first."""
    store = CheckpointStore(context)
    holders = [(CONFIG_MAP, holder) for holder in store.holders(CONFIG_MAP, namespace)]
    with suppress(Forbidden):  # They stay for an account that may.
        holders += [(SECRET, holder) for holder in store.holders(SECRET, namespace)]
    used: set[str] = set()
    for checkpoint in store.every(namespace):
        if checkpoint.source != "header":
            continue
        if not checkpoint.object_parts:
            return []  # Its index is yet to be written, so it may come to use any of them.
        try:
            copies = [item["copy"] for item in store.items(checkpoint) if "copy" in item]
        except DamagedRecord:
            return []
        used.update(checkpoint.index_parts, checkpoint.object_parts, copies)
    return [(kind, each) for kind, each in holders if name_of(each) not in used and labels_of(each)[PART] != HEADER]


def _drop_unused(namespace: str, context: Context) -> None:
    _delete_all(context, unused_holders(context, namespace))


def _delete_all(context: Context, holders: Collection[tuple[Kind, Obj]]) -> None:
    def delete(holder: tuple[Kind, Obj]) -> None:
        with context.gate.step(_deleting_holders(context.journal.namespace)):  # The gate knows a step by its thread.
            context.client.delete(*holder)

    with ThreadPoolExecutor(context.concurrency) as pool:
        list(pool.map(delete, holders))


def _deleting_holders(home: str) -> tuple[LetGo, ...]:
    return deleting(Ref(SECRET, home, ""), Ref(CONFIG_MAP, home, ""))
