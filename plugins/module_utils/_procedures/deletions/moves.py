"""The single writes that move a deletion on. Each can be tried first, as a dry run."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from ..._engine.context import Context
from ..._engine.entry import Entry
from ..._engine.letting_go import deleting, removing, removing_finalizers
from ..._engine.plan import Outcome, Step
from ..._engine.typed_entry import IrreversibleEntry
from ..._errors import LifeboatError
from ..._kube.access import may
from ..._kube.client import Client
from ..._kube.errors import AlreadyExists, KubeError, NotFound
from ..._kube.kinds import NAMESPACE, POD, PV, PVC
from ..._kube.objects import (
    Obj,
    Ref,
    annotations_of,
    dig,
    drop_finalizers,
    finalizers_of,
    format_time,
    is_terminating,
    phase_of,
)
from ..._resources.contents import Item
from ..._text import listed
from .finalizers import left_by, running_users

# On a namespace that was created only so that the orphans in it can be written to.
REVIVED = "lifeboat.k8s/revived-for-orphans"
_NUDGED = "lifeboat.k8s/nudged"
_MOST_JOURNALLED = 1000


class ReleaseEntry(IrreversibleEntry):
    """A write that moved a deletion on. Beside the reason, its keys are only for a person who reads the journal."""

    TYPE = "release"

    @classmethod
    def of_finalizers(cls, ref: Ref, finalizers: Sequence[str], may_leave: Sequence[str]) -> Entry:
        data = {"finalizers": list(finalizers), "may_leave": list(may_leave)}
        return cls._new((ref,), data, f"{ref} was let go without {', '.join(finalizers)}.")

    @classmethod
    def of_deletion(cls, ref: Ref) -> Entry:
        return cls._new((ref,), {}, f"{ref} was deleted.")

    @classmethod
    def of_finalizing(cls, ref: Ref, finalizers: list[str], orphans: Sequence[Ref], unchecked: Sequence[str]) -> Entry:
        names = [str(orphan) for orphan in orphans[:_MOST_JOURNALLED]]
        data = {"finalizers": finalizers, "orphans": names, "unchecked": list(unchecked)}
        return cls._new((ref,), data, f"{ref} was finalized.")

    @classmethod
    def of_revival(cls, namespace: Ref) -> Entry:
        return cls._new((namespace,), {}, f"The orphans of {namespace} were deleted.")


@dataclass(frozen=True)
class Move:
    step: Step
    # Sends the write as a dry run, and may return the object as the server has it.
    probe: Callable[[Client], Obj | None]
    entry: Entry | None = None


def remove_finalizers(item: Item, finalizers: Sequence[str], note: str = "") -> Move:
    ref = item.ref
    left = left_by(item, finalizers)
    detail = (
        f"Remove the finalizer {', '.join(finalizers)}" + "".join(f". This may leave {each}" for each in left) + note
    )
    data = {"finalizers": list(finalizers), "may_leave": left}

    drop = partial(drop_finalizers, names=finalizers)

    def apply(context: Context) -> Outcome:
        def change(current: Obj) -> None:
            _still_safe(context.client, item, current)
            drop(current)

        # A 404 is also the answer for an orphan, so only reading it back shows that it is gone.
        with contextlib.suppress(NotFound):
            context.client.edit(ref.kind, item.obj, change)
        if stayed := set(finalizers).intersection(finalizers_of(context.client.get_same(ref))):
            raise LifeboatError(f"The finalizer {listed(sorted(stayed))} is still there after it was removed.")
        return Outcome(data=data)

    entry = ReleaseEntry.of_finalizers(ref, finalizers, left)
    step = Step(
        "remove_finalizer",
        ref,
        detail,
        apply,
        may("get patch", ref.kind, ref.namespace),
        lets_go=removing_finalizers(ref),
        content=sorted(finalizers),
    )
    return Move(step, lambda client: client.edit(ref.kind, item.obj, drop, dry_run=True), entry)


def _still_safe(client: Client, item: Item, current: Obj) -> None:
    ref = item.ref
    if ref.kind == PVC and running_users(client.list(POD, ref.namespace), ref.name):
        raise LifeboatError("A running pod uses it now, so it keeps its protection.")
    if ref.kind == PV and phase_of(current) == "Bound" and phase_of(item.obj) != "Bound":
        raise LifeboatError("A claim has just been bound to it. Run the same command again.")


def delete(item: Item, detail: str, *, orphan: bool = False) -> Move:
    ref = item.ref

    def apply(context: Context) -> None:
        def still_an_orphan(current: Obj) -> None:
            if orphan and context.client.get(Ref(NAMESPACE, "", ref.namespace)):
                raise LifeboatError("Its namespace has just been created again, so it is left alone.")

        context.client.delete(ref.kind, item.obj, check=still_an_orphan)

    step = Step("delete", ref, detail, apply, may("delete", ref.kind, ref.namespace), lets_go=deleting(ref))
    entry = ReleaseEntry.of_deletion(ref)
    return Move(step, lambda client: client.delete(ref.kind, item.obj, dry_run=True), entry)


def needs_its_namespace(client: Client, orphan: Ref) -> bool:
    """Tell by a dry run whether this orphan can be deleted only while its namespace exists.

    To judge a delete by any admission policy, the guard's too, the server reads the namespace, and fails without.
    """
    try:
        client.transport.request("DELETE", orphan.kind.path(orphan.namespace, orphan.name), query={"dryRun": "All"})
    except KubeError as error:
        return f'"{orphan.namespace}" not found' in str(error)
    return False


def nudge(target: Item) -> Move:
    """Return the move that touches the object.

    Any change to the object makes its controller look again, instead of waiting out a back-off of up to a minute.
    """

    def touch(client: Client, dry_run: bool) -> None:
        stamp = format_time(client.now(), "milliseconds")

        def change(current: Obj) -> None:
            current["metadata"].setdefault("annotations", {})[_NUDGED] = stamp

        with contextlib.suppress(NotFound):
            client.edit(target.ref.kind, target.obj, change, dry_run=dry_run)

    detail = "Annotate it, so that its controller tries again now"
    step = Step("nudge", target.ref, detail, lambda context: touch(context.client, False), needs_approval=False)
    return Move(step, lambda client: touch(client, True))


def finalize(target: Item, orphans: Sequence[Ref] = (), unchecked: Sequence[str] = ()) -> Move:
    """Let a namespace or CRD go without its controller."""
    ref = target.ref
    own = [*(dig(target.obj, "spec", "finalizers") or ()), *finalizers_of(target.obj)]
    detail = f"Remove its own finalizer {', '.join(own)}"
    detail += f", orphaning {listed(orphans, 10)}" if orphans else "; nothing was found in it"
    detail += f". Unchecked: {', '.join(unchecked)}" if unchecked else ""
    data = {"finalizers": own, "orphans": [str(orphan) for orphan in orphans], "unchecked": list(unchecked)}

    def write(client: Client, dry_run: bool) -> None:
        if ref.kind == NAMESPACE and (namespace := client.get_same(ref)) and dig(namespace, "spec", "finalizers"):
            client.finalize(namespace, dry_run=dry_run)
        if current := client.get_same(ref):
            with contextlib.suppress(NotFound):
                client.edit(ref.kind, current, drop_finalizers, dry_run=dry_run)

    def apply(context: Context) -> Outcome:
        write(context.client, False)
        # Old servers remove a finalized namespace only on the next delete.
        if current := context.client.get_same(ref):
            context.client.delete(ref.kind, current)
        context.wait(f"{ref} to go", lambda: context.client.get_same(ref) is None)
        return Outcome(data=data)

    needs = may("get patch", ref.kind)
    if ref.kind == NAMESPACE:
        needs += may("update", NAMESPACE, "", "finalize")
    entry = ReleaseEntry.of_finalizing(ref, own, orphans, unchecked)
    return Move(
        Step("finalize", ref, detail, apply, needs, lets_go=removing(ref)), lambda client: write(client, True), entry
    )


def revive(ref: Ref) -> Move:
    """Return the move that creates a namespace again and deletes it at once.

    Orphans reject every update while their namespace is absent, but not while it is Terminating.
    """
    manifest = {
        "apiVersion": "v1",
        "kind": "Namespace",
        "metadata": {"name": ref.name, "annotations": {REVIVED: "true"}},
    }

    def apply(context: Context) -> None:
        with contextlib.suppress(AlreadyExists):
            context.client.create(NAMESPACE, manifest)
        current = context.client.get(ref)
        if current and REVIVED not in annotations_of(current):
            raise LifeboatError("Someone else has just created this namespace, so it is left alone.")
        if current and not is_terminating(current):
            context.client.delete(NAMESPACE, current)

    detail = "Create it again and delete it at once, so that its orphans can be changed"
    step = Step("revive", ref, detail, apply, may("get create delete", NAMESPACE), lets_go=deleting(ref))
    entry = ReleaseEntry.of_revival(ref)
    return Move(step, lambda client: client.create(NAMESPACE, manifest, dry_run=True), entry)
