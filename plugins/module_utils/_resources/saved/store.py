"""Where saved objects are kept: in the journal's namespace, each Secret as a Secret and the rest in ConfigMaps.

Each holder is whole by itself, and is written before what it replaces is deleted, so a kill loses nothing.
"""

from __future__ import annotations

import json
import secrets
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import TypeVar

from ..._engine.context import Context
from ..._engine.entry import DamagedRecord
from ..._engine.letting_go import LetGo, deleting
from ..._errors import LifeboatError
from ..._kube.client import Client
from ..._kube.errors import AlreadyExists, Forbidden, KubeError, NotFound, Unreachable
from ..._kube.kinds import CONFIG_MAP, SECRET, Kind
from ..._kube.objects import LAST_APPLIED, Obj, Ref, annotations_of, format_time, labels_of, name_of
from ..._manifests.helm import release_recorded_in
from .capture import MOST_BYTES_OF_ONE
from .model import SAVED_FROM, Saved

T = TypeVar("T")

FORMAT = 1
_SECRET_TYPE = "lifeboat.k8s/saved"
_HEADER = "lifeboat.k8s/saved"
_NAME = "lifeboat.k8s/saved-name"
# On the copy of a Secret that was deleted or changed since. It is never brought back, but a disk may need it.
_SUPERSEDED = "lifeboat.k8s/superseded"
# It holds the values again, so it stays under the one name that `kubectl describe` hides.
_WIDTH = 8
# As many names as fit beside the largest object.
_MOST_MISSING = 120


@dataclass
class SavedSecrets:
    """The saved Secrets of one namespace, by name."""

    current: dict[str, Saved] = field(default_factory=dict)
    # Oldest first.
    holders: dict[str, list[tuple[Obj, Saved]]] = field(default_factory=dict, repr=False)
    superseded: list[tuple[Obj, Saved]] = field(default_factory=list, repr=False)

    @classmethod
    def read(cls, client: Client, journal_namespace: str, namespace: str) -> SavedSecrets:
        found = cls()
        holders = client.list(SECRET, journal_namespace, labels=f"{SAVED_FROM}={namespace}")
        for holder, saved in sorted(((each, _secret_in(each)) for each in holders), key=lambda pair: pair[1].saved_at):
            if _SUPERSEDED in labels_of(holder):
                found.superseded.append((holder, saved))
                continue
            found.current[saved.ref.name] = saved
            found.holders.setdefault(saved.ref.name, []).append((holder, saved))
        return found

    def unsaved(self, wanted: Iterable[Saved]) -> list[Saved]:
        return [new for new in wanted if not ((old := self.current.get(new.ref.name)) and old.stands_for(new))]

    def holder_of(self, name: str) -> Ref:
        return Ref.of(SECRET, self.holders[name][-1][0])

    def add(self, context: Context, new: Collection[Saved]) -> None:
        def add_one(saved: Saved) -> None:
            _write_secret(context, saved)
            self._retire(context, saved)

        context.journal.home.ensure()
        _each(context, add_one, new)

    def keep(self, context: Context, saved: Saved, *, as_current: bool) -> Ref:
        """See to it that these values have a copy, and return it. Only the current copy is ever brought back."""
        known = self.holders.get(saved.ref.name, [])[-1:] if as_current else self.superseded
        for holder, old in known:
            is_same = old.ref == saved.ref and old.manifest.get("data") == saved.manifest.get("data")
            if is_same and old.occasion != "ahead":  # What protect has saved goes when the Secret is rotated again.
                return Ref.of(SECRET, holder)
        context.journal.home.ensure()
        written = _write_secret(context, saved, {} if as_current else {_SUPERSEDED: "true"})
        if as_current:
            self._retire(context, saved)
        return Ref.of(SECRET, written)

    def remove(self, context: Context, names: Collection[str]) -> None:
        _each(context, lambda name: self._retire(context, self.current[name]), names)

    def set_aside(self, context: Context, names: Collection[str]) -> None:
        """For Secrets that have been deleted, which may have been a mistake. Helm prunes its revisions by itself."""
        revisions = {name for name in names if release_recorded_in(self.current[name].manifest)}
        self.remove(context, revisions)
        for name in sorted(set(names) - revisions):
            self.supersede(context, name, f"{self.current[name].ref} has been deleted.")

    def supersede(self, context: Context, name: str, cause: str) -> None:
        """Keep the copies of a Secret, and never bring them back."""
        for holder, _ in self.holders[name]:
            _supersede(context, holder, cause)

    def _retire(self, context: Context, newest: Saved) -> None:
        for holder, old in self.holders.get(newest.ref.name, ()):
            if old.manifest.get("data") == newest.manifest.get("data"):
                context.client.delete(SECRET, holder)
                continue
            # Of a Secret that is rotated in place, only the values before the last change stay.
            for older_holder, older in self.superseded:
                if older.ref.uid == old.ref.uid == newest.ref.uid and older.occasion == old.occasion == "ahead":
                    context.client.delete(SECRET, older_holder)
            _supersede(context, holder, f"An earlier {old.ref} had other values.")


def _write_secret(context: Context, saved: Saved, labels: Mapping[str, str] | None = None) -> Obj:
    written = _create(context, SECRET, saved.ref.namespace, _holder_of(saved), labels)
    if (written.get("data") or {}) != (saved.manifest.get("data") or {}):
        raise DamagedRecord(f"The server changed the values in the copy of {saved.ref}, so it is not saved.")
    return written


def putting_back(secret: Ref, holder: Ref) -> str:
    """Return the command that gives a Secret the values of a copy, without showing them."""
    return (
        f"kubectl -n {holder.namespace} get secret {holder.name} -o jsonpath='data: {{.data}}' | "
        f"kubectl -n {secret.namespace} patch secret {secret.name} --type=merge --patch-file=/dev/stdin"
    )


def _supersede(context: Context, holder: Obj, cause: str) -> None:
    with suppress(NotFound):
        context.client.edit(SECRET, holder, lambda each: labels_of(each).update({_SUPERSEDED: "true"}))
    context.report.notes.append(f"{cause} Its copy stays, as {Ref.of(SECRET, holder)}.")


@dataclass
class SavedObjects:
    """All else that is saved of one namespace, the Namespace included."""

    objects: dict[tuple[str, str], Saved] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)
    holders: list[Obj] = field(default_factory=list)

    @classmethod
    def read(cls, client: Client, journal_namespace: str, namespace: str) -> SavedObjects:
        found = cls(holders=client.list(CONFIG_MAP, journal_namespace, labels=f"{SAVED_FROM}={namespace}"))
        for holder in sorted(found.holders, key=lambda each: each.get("data", {}).get("written", "")):
            with _decoding(CONFIG_MAP, holder):
                _require_format(int(holder["data"]["format"]))
                found.objects |= {
                    each.key: each for each in map(Saved.from_json, json.loads(holder["data"]["objects"]))
                }
                found.missing = json.loads(holder["data"]["missing"])
                if any(namespace != (each.ref.namespace or each.ref.name) for each in found.objects.values()):
                    raise ValueError("an object of another namespace")
        return found

    def replace_with(self, context: Context, namespace: str, objects: Collection[Saved], missing: Obj) -> None:
        head = {"format": str(FORMAT), "written": format_time(context.client.now(), "milliseconds")}
        head["missing"] = json.dumps(abridged(missing))
        bodies = [{"data": {**head, "objects": shard}} for shard in _shards(objects)]
        context.journal.home.ensure()
        _each(context, lambda body: _create(context, CONFIG_MAP, namespace, body), bodies)
        for holder in self.holders:
            context.client.delete(CONFIG_MAP, holder)


def abridged(missing: Obj) -> Obj:
    """Whole types first, which have no space in their name."""
    return dict(islice(sorted(missing.items(), key=lambda item: (" " in item[0], item)), _MOST_MISSING))


def holders_in(client: Client, kind: Kind, journal_namespace: str) -> list[Obj]:
    return client.list(kind, journal_namespace, labels=SAVED_FROM, metadata_only=True)


def deleting_holders(journal_namespace: str) -> tuple[LetGo, ...]:
    return deleting(Ref(SECRET, journal_namespace, ""), Ref(CONFIG_MAP, journal_namespace, ""))


def _each(context: Context, work: Callable[[T], object], items: Iterable[T]) -> None:
    def declared(item: T) -> None:
        with context.gate.step(deleting_holders(context.journal.namespace)):  # The gate knows a step by its thread.
            work(item)

    with ThreadPoolExecutor(_WIDTH) as pool:
        list(pool.map(declared, items))


def _create(context: Context, kind: Kind, namespace: str, body: Obj, labels: Mapping[str, str] | None = None) -> Obj:
    name = f"saved-{namespace}-{secrets.token_hex(8)}"
    manifest = context.journal.home.manifest(kind, name, {SAVED_FROM: namespace, **(labels or {})})
    manifest = {**body, **manifest, "metadata": body.get("metadata", {}) | manifest["metadata"]}
    try:
        return context.client.create(kind, manifest)
    except AlreadyExists:
        return manifest  # The name is random, so this is our own request, sent twice.
    except KubeError as error:
        is_denied = isinstance(error, Forbidden) and str(error).startswith("Permission denied")
        if is_denied or isinstance(error, Unreachable):
            raise
        # The server and its webhooks quote what they reject.
        said = f"HTTP {error.status}" if kind == SECRET else str(error).rstrip(".")
        raise LifeboatError(
            f"The server does not take a {kind.name} in {context.journal.namespace} ({said}). Look for a quota or an "
            "admission policy there. If it demands labels, give them in lifeboat_labels."
        ) from None


def _holder_of(saved: Saved) -> Obj:
    annotations = dict(annotations_of(saved.manifest))
    shown = {LAST_APPLIED: annotations.pop(LAST_APPLIED)} if LAST_APPLIED in annotations else {}
    bare = {key: value for key, value in saved.manifest.items() if key != "data"}
    bare["metadata"] = bare["metadata"] | ({"annotations": annotations} if shown else {})
    header = json.dumps({"format": FORMAT, **replace(saved, manifest=bare).to_json()}, separators=(",", ":"))
    metadata = {"annotations": {**shown, _NAME: saved.ref.name, _HEADER: header}}
    return {"metadata": metadata, "type": _SECRET_TYPE, "immutable": True, "data": saved.manifest.get("data") or {}}


def _secret_in(holder: Obj) -> Saved:
    with _decoding(SECRET, holder):
        header = json.loads(annotations_of(holder)[_HEADER])
        _require_format(header["format"])
        saved = Saved.from_json(header)
        if holder.get("data"):
            saved.manifest["data"] = holder["data"]
        if applied := annotations_of(holder).get(LAST_APPLIED):
            saved.manifest["metadata"]["annotations"][LAST_APPLIED] = applied
        return saved


def _shards(objects: Iterable[Saved]) -> Iterator[str]:
    shard: list[str] = []
    size = 0
    for text in (json.dumps(saved.to_json(), separators=(",", ":")) for saved in objects):
        if shard and size + len(text) > MOST_BYTES_OF_ONE:
            yield f"[{','.join(shard)}]"
            shard, size = [], 0
        shard.append(text)
        size += len(text) + 1
    if shard:
        yield f"[{','.join(shard)}]"


def _require_format(found: int) -> None:
    if found != FORMAT:
        raise DamagedRecord(f"The saved objects have format {found}. Use the version of lifeboat.k8s that saved them.")


@contextmanager
def _decoding(kind: Kind, holder: Obj) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError) as error:
        raise DamagedRecord(
            f"{Ref.of(kind, holder)} holds saved objects, and is damaged ({type(error).__name__}). Keep a copy of "
            f"{name_of(holder)}, delete it, and run again."
        ) from error
