"""Clear one deletion mark, and see the result through the API server."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from ..._engine.context import Context
from ..._engine.entry import Entry
from ..._engine.plan import Outcome, Step
from ..._errors import LifeboatError, TimedOut
from ..._etcd.errors import Unreachable, WrongCluster
from ..._etcd.gateway import Stored
from ..._etcd.store import Store
from ..._etcd.value import is_marked_deleted, uid_of, without_deletion_mark
from ..._kube.access import may
from ..._kube.kinds import CONFIG_MAP, PV, PVC
from ..._kube.objects import Ref, is_terminating
from ..._procedures.volumes.binding import bind, verify
from ..._resources.volumes.undelete_entry import UndeleteEntry

_MOST_TRIES = 10
# The API server reads straight from etcd, so a longer wait would not help.
_VERIFY_SECONDS = 10


class TooLate(LifeboatError):
    """The deletion has completed."""

    def __init__(self) -> None:
        super().__init__("Its deletion completed meanwhile, so it cannot be cancelled. Run lifeboat.k8s.recover.")


def read_same(store: Store, ref: Ref) -> Stored:
    stored = store.gateway.get(store.key(ref))
    if stored is None or uid_of(stored.value) != ref.uid:
        raise TooLate
    return stored


def rebinding_steps(volume: Ref, claim: Ref) -> list[Step]:
    needs = may("get patch", PV) + may("get patch", PVC, claim.namespace)
    return [
        Step("bind", claim, f"Bind it to PV {volume.name} again.", partial(bind, volume, claim, None), needs),
        Step("verify", claim, "Read both back.", partial(verify, volume, claim), writes=False),
    ]


@dataclass(frozen=True)
class Undelete:
    ref: Ref
    entry: Entry

    def clear_step(self, store: Store) -> Step:
        detail = f"Clear the deletion mark of {store.key(self.ref)} in etcd."
        return Step("undelete", self.ref, detail, lambda context: self._clear(context, store))

    def verify_step(self) -> Step:
        needs = may("get", self.ref.kind, self.ref.namespace)
        return Step("verify", self.ref, "It is no longer Terminating.", self._verify, needs, writes=False)

    def _clear(self, context: Context, store: Store) -> Outcome:
        try:
            store.confirm_live(Ref(CONFIG_MAP, context.journal.namespace, self.entry.record))
            return self._swap(context, store)
        except (TooLate, WrongCluster):
            context.journal.close([self.entry], "cancelled")
            raise

    def _swap(self, context: Context, store: Store) -> Outcome:
        lost_reply: Unreachable | None = None
        for _ in range(_MOST_TRIES):
            stored = read_same(store, self.ref)
            if not is_marked_deleted(stored.value):
                return Outcome(changed=lost_reply is not None)
            if UndeleteEntry(self.entry).update(store.key(self.ref), stored.revision, stored.value):
                context.journal.save([self.entry])
            # The lease guards this write as it does those to the API server.
            context.client.transport.before_write()
            try:
                if store.gateway.swap(store.key(self.ref), stored.revision, without_deletion_mark(stored.value)):
                    return Outcome()
            except Unreachable as error:
                lost_reply = error
        raise lost_reply or LifeboatError("Something else keeps changing it. Run the same command again.")

    def _verify(self, context: Context) -> None:
        def is_live() -> bool:
            obj = context.client.get_same(self.ref)
            if obj is None:
                context.journal.close([self.entry], "cancelled")
                raise TooLate
            return not is_terminating(obj)

        try:
            context.wait(f"{self.ref} to be live", is_live, min(context.timeout, _VERIFY_SECONDS))
        except TimedOut as error:
            raise LifeboatError(
                "The mark was cleared in etcd, but the API server shows it as Terminating: something has deleted it "
                "again. Stop that first (a GitOps tool, an operator), then run the same command."
            ) from error
