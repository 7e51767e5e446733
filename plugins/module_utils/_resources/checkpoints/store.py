"""Read the checkpoints that the journal's namespace holds."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor

from ..._engine.context import Context
from ..._engine.entry import DamagedRecord
from ..._kube.errors import Forbidden
from ..._kube.kinds import CONFIG_MAP, SECRET, Kind
from ..._kube.objects import Obj, Ref, labels_of, name_of
from .format import HEADER, INDEX, OF, PART, checkpoint_in, decoding, items_in, secret_in
from .migration import Migration
from .model import SECRETS, Checkpoint, Saved, SavedContents

# Past this many namespaces, one list of the whole cluster is cheaper than a list for each.
FEW_NAMESPACES = 5
# Past this many Secrets, one list of all that a namespace has ever had is cheaper than a request for each.
_FEW_COPIES = 32


class CheckpointStore:
    """It reads each thing once, as a view does. Make a new one to see what has been written since."""

    def __init__(self, context: Context) -> None:
        self._context, self._client, self.home = context, context.client, context.journal.namespace
        self._checkpoints: dict[str, list[Checkpoint]] = {}
        self._parts: dict[str, Obj | None] = {}
        self._contents: dict[str, SavedContents] = {}
        self._migration = Migration(context)

    def of(self, namespace: str) -> list[Checkpoint]:
        """Return the complete checkpoints that this cluster wrote of namespaces of this name, newest first."""
        cluster = self._context.cluster["uid"]
        return [each for each in self.every(namespace) if each.is_complete and each.cluster == cluster]

    def every(self, namespace: str = "") -> list[Checkpoint]:
        """Return those of this name, or of all, newest first: the incomplete ones and other clusters' too."""
        if namespace not in self._checkpoints:
            labels = f"{OF}={namespace}" if namespace else OF
            holders = self._client.list(CONFIG_MAP, self.home, labels=f"{labels},{PART} in ({HEADER},{INDEX})")
            parts = {name_of(holder): holder for holder in holders}
            found = [checkpoint_in(holder, parts) for holder in holders if labels_of(holder)[PART] == HEADER]
            found += self._migration.checkpoints(namespace, newest_first(found))
            self._checkpoints[namespace] = newest_first(found)
        return self._checkpoints[namespace]

    def read_ahead(self, namespaces: Collection[str]) -> None:
        """Read the checkpoints of many namespaces by one list."""
        if len(namespaces) > FEW_NAMESPACES:
            by_name: dict[str, list[Checkpoint]] = {name: [] for name in namespaces}
            for checkpoint in self.every():
                by_name.setdefault(checkpoint.namespace.name, []).append(checkpoint)
            self._checkpoints = by_name | self._checkpoints

    def contents(self, checkpoint: Checkpoint) -> SavedContents:
        """Read its objects and Secrets. Raises DamagedRecord if any of them has gone."""
        if checkpoint.id not in self._contents and checkpoint.source != "header":
            self._contents[checkpoint.id] = self._migration.contents(checkpoint)
        if checkpoint.id not in self._contents:
            contents = SavedContents(self.objects(checkpoint))
            for item in self.items(checkpoint):
                if "copy" in item and SECRETS not in checkpoint.missing:
                    contents.copies[Ref.from_json(item["ref"]).name] = Ref(SECRET, self.home, item["copy"])
            contents.secrets = self._secrets(checkpoint, contents.copies.values())
            self._contents[checkpoint.id] = contents
        return self._contents[checkpoint.id]

    def objects(self, checkpoint: Checkpoint) -> list[Saved]:
        """Read its objects without its Secrets."""
        if checkpoint.source != "header" or checkpoint.id in self._contents:
            return self.contents(checkpoint).objects
        items = (item for item in self.items(checkpoint) if "copy" not in item)
        return [Saved(Ref.from_json(item["ref"]).kind, item["object"]) for item in items]

    def items(self, checkpoint: Checkpoint) -> list[Obj]:
        """Return what its parts hold: for each object its `ref`, and the `object` or the name of its `copy`."""
        unread = [Ref(CONFIG_MAP, self.home, name) for name in checkpoint.object_parts if name not in self._parts]
        self._parts |= zip((ref.name for ref in unread), self._get_all(unread), strict=True)
        items = []
        for name in checkpoint.object_parts:
            part = self._parts[name]
            if part is None:
                raise _has_lost(checkpoint, Ref(CONFIG_MAP, self.home, name))
            with decoding(CONFIG_MAP, part):
                items += items_in(part)
        return items

    def holders(self, kind: Kind, namespace: str = "") -> list[Obj]:
        """Return the metadata of the ConfigMaps or Secrets that now hold this namespace's checkpoints, or all."""
        labels = f"{OF}={namespace}" if namespace else OF
        return self._client.list(kind, self.home, labels=labels, metadata_only=True)

    def _secrets(self, checkpoint: Checkpoint, copies: Iterable[Ref]) -> list[Saved] | None:
        wanted = list(copies)
        try:
            found = self._list_copies(checkpoint, wanted) if len(wanted) > _FEW_COPIES else self._get_all(wanted)
        except Forbidden:
            return None
        secrets = []
        for ref, copy in zip(wanted, found, strict=True):
            if copy is None:
                raise _has_lost(checkpoint, ref)
            secrets.append(secret_in(copy))
        return secrets

    def _list_copies(self, checkpoint: Checkpoint, refs: list[Ref]) -> list[Obj | None]:
        names, labels = {ref.name for ref in refs}, f"{OF}={checkpoint.namespace.name}"
        found = self._client.list(
            SECRET, self.home, labels=labels, keep=lambda obj: obj if name_of(obj) in names else None
        )
        by_name = {name_of(copy): copy for copy in found}
        return [by_name.get(ref.name) for ref in refs]

    def _get_all(self, refs: list[Ref]) -> list[Obj | None]:
        with ThreadPoolExecutor(self._context.concurrency) as pool:
            return list(pool.map(self._client.get, refs))


def newest_first(checkpoints: Iterable[Checkpoint]) -> list[Checkpoint]:
    return sorted(checkpoints, key=lambda each: (each.time, each.id), reverse=True)


def putting_back(secret: Ref, copy: Ref) -> str:
    """Return the command that gives a Secret the values of a copy, without showing them."""
    return (
        f"kubectl -n {copy.namespace} get secret {copy.name} -o jsonpath='data: {{.data}}' | "
        f"kubectl -n {secret.namespace} patch secret {secret.name} --type=merge --patch-file=/dev/stdin"
    )


def _has_lost(checkpoint: Checkpoint, holder: Ref) -> DamagedRecord:
    return DamagedRecord(
        f"{holder} has been deleted, so {checkpoint} of {checkpoint.namespace} is no longer whole. Choose an earlier "
        f"one: -e lifeboat_before={checkpoint.id}"
    )
