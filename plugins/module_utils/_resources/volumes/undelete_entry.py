"""The journal entry of a deletion that is cancelled in etcd."""

from __future__ import annotations

import base64

from ..._engine.entry import Entry
from ..._engine.typed_entry import IrreversibleEntry
from ..._kube.objects import Ref

_REASON = "A cancelled deletion is never started again. Delete the object yourself if it should go."


class UndeleteEntry(IrreversibleEntry):
    """What etcd held of a PV or PVC before its deletion mark was cleared."""

    TYPE = "undelete"

    @classmethod
    def new(cls, ref: Ref, key: str, revision: int, value: bytes) -> Entry:
        data = {"key": key, "revision": revision, "value": base64.b64encode(value).decode()}
        return cls._new((ref,), data, _REASON)

    def update(self, key: str, revision: int, value: bytes) -> bool:
        """Take what etcd holds now, and return whether that changed the entry."""
        latest = self.new(self.entry.subjects[0], key, revision, value)
        if latest.data == self.entry.data:
            return False
        self.entry.data = latest.data
        return True
