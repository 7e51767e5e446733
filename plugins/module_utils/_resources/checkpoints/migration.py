"""Read the saved objects from before checkpoints, where they are, as one checkpoint for each life of a namespace.

They are ConfigMaps with the last saved state of each object, and a Secret for each saved version of a Secret.
An earlier installation whose disks and superseded Secrets are left is one more checkpoint.
"""

from __future__ import annotations

import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from ..._cloud import tags
from ..._engine.context import Context
from ..._engine.entry import DamagedRecord
from ..._engine.journal import JournalContents
from ..._kube.errors import Forbidden
from ..._kube.kinds import CONFIG_MAP, NAMESPACE, PV, PVC, SECRET
from ..._kube.objects import (
    LAST_APPLIED,
    Obj,
    Ref,
    annotations_of,
    dig,
    labels_of,
    name_of,
    parse_time,
    phase_of,
)
from ..volumes.copies import copies_in
from ..volumes.pairs import reserved_for, volume_name_of
from ..workloads.secrets import last_written
from .format import decoding, to_text
from .model import SECRETS, Checkpoint, Reason, Saved, SavedClaim, SavedContents, SecretCopy, id_at
from .superseded import Installation, earlier_installations
from .teardown_entry import TeardownEntry

_SAVED_FROM = "lifeboat.k8s/saved-from"
_HEADER = "lifeboat.k8s/saved"
# On the copy of a Secret that was deleted or changed since.
_SUPERSEDED = "lifeboat.k8s/superseded"


@dataclass(frozen=True)
class _Item:
    """One saved object."""

    saved: Saved
    holder: Obj = field(repr=False)
    namespace: str
    namespace_uid: str
    occasion: str
    selection: str
    time: float


class Migration:
    def __init__(self, context: Context) -> None:
        self._context, self._client, self._home = context, context.client, context.journal.namespace
        self._contents: dict[str, SavedContents] = {}
        self._secrets: dict[Ref, Saved] = {}

    def checkpoints(self, namespace: str, later: list[Checkpoint]) -> list[Checkpoint]:
        """Return those of this namespace, or of all. `later` are the checkpoints with a header, newest first."""
        labels = f"{_SAVED_FROM}={namespace}" if namespace else _SAVED_FROM
        lives: dict[tuple[str, str], list[_Item]] = defaultdict(list)
        newest: dict[tuple[str, tuple[str, str]], _Item] = {}
        missing: dict[str, dict[str, str]] = {}
        holders = self._client.list(CONFIG_MAP, self._home, labels=labels)
        # A killed save has left two generations.
        for holder in sorted(holders, key=lambda each: dig(each, "data", "written") or ""):
            with decoding(CONFIG_MAP, holder):
                _require_format(holder, holder["data"]["format"])
                for data in json.loads(holder["data"]["objects"]):
                    item = _item(holder, data)
                    newest[item.namespace, item.saved.key] = item
                missing[labels_of(holder)[_SAVED_FROM]] = dict(json.loads(holder["data"]["missing"]))
        try:
            secrets = [_secret_in(holder) for holder in self._client.list(SECRET, self._home, labels=labels)]
        except Forbidden:
            secrets = None
        for item in sorted([*newest.values(), *(secrets or ())], key=lambda each: each.time):
            lives[item.namespace, item.namespace_uid].append(item)

        found = []
        for (name, _), items in lives.items():
            checkpoint = self._checkpoint(items, missing.get(name, {}), later)
            if secrets is None and SECRETS not in checkpoint.missing:
                self._contents[checkpoint.id].secrets = None
            found += [checkpoint, *self._earlier_ones(checkpoint)]
        return found

    def contents(self, checkpoint: Checkpoint) -> SavedContents:
        """Return what a checkpoint without a header holds. One that snapshots tell of has the Secrets of its time."""
        if checkpoint.source == "saved":
            if checkpoint.id not in self._contents:  # Another store has listed it.
                self.checkpoints(checkpoint.namespace.name, [])
            if checkpoint.id not in self._contents:
                raise DamagedRecord(f"Meanwhile, {checkpoint} of {checkpoint.namespace} has been discarded.")
            return self._contents[checkpoint.id]
        if not checkpoint.secret_copies:
            return SavedContents()
        namespace = checkpoint.namespace.name
        try:
            live = {name_of(each): each for each in self._client.list(SECRET, namespace, managed_fields=True)}
            secrets, copies = [], {}
            for copy in checkpoint.secret_copies:
                # Saves were optional, so the Secret may have changed between the last one and the snapshots.
                changed = last_written(live.get(copy.name))
                if changed is not None and copy.saved_at < changed <= checkpoint.time:
                    continue
                if secret := self._secret(copy.holder):
                    secrets.append(secret)
                    copies[copy.name] = copy.holder
        except Forbidden:
            return SavedContents(secrets=None)
        return SavedContents([], secrets, copies)

    def remove(self, checkpoint: Checkpoint) -> bool:
        """Delete what is saved of this life of the namespace, and tell whether there was any."""
        labels, uid = f"{_SAVED_FROM}={checkpoint.namespace.name}", checkpoint.namespace.uid
        is_life = checkpoint.id == _id_of_life(checkpoint.time, checkpoint.namespace.name, uid)
        # All else that an earlier installation's checkpoint has is in that of its life, too.
        copies = [each for each in checkpoint.secret_copies if is_life or each.is_superseded]
        for copy in copies:
            if holder := self._client.get(copy.holder):
                self._client.delete(SECRET, holder)
        changed = bool(copies)
        if not is_life:
            return changed
        for holder in self._client.list(CONFIG_MAP, self._home, labels=labels):
            objects = json.loads(holder["data"]["objects"])
            others = [each for each in objects if each["home"] != uid]
            if not others:
                self._client.delete(CONFIG_MAP, holder)
            elif others != objects:
                self._client.edit(CONFIG_MAP, holder, partial(_keep_only, others))
            changed |= others != objects
        return changed

    def _secret(self, ref: Ref) -> Saved | None:
        if ref not in self._secrets and (holder := self._client.get(ref)):
            self._secrets[ref] = _secret_in(holder).saved
        return self._secrets.get(ref)

    def _checkpoint(self, items: list[_Item], missing: dict[str, str], later: list[Checkpoint]) -> Checkpoint:
        """Make the checkpoint of one life, whose items come oldest first."""
        current = list({item.saved.key: item for item in items if _SUPERSEDED not in labels_of(item.holder)}.values())
        last = max(current or items, key=lambda item: item.time)
        objects = [item.saved for item in current if item.saved.kind != SECRET]
        secrets = [item for item in current if item.saved.kind == SECRET]
        torn_down = [item for item in current if item.selection]
        checkpoint = Checkpoint(
            id=_id_of_life(last.time, last.namespace, last.namespace_uid),
            time=last.time,
            cluster=self._context.cluster["uid"],
            namespace=Ref(NAMESPACE, "", last.namespace, last.namespace_uid),
            reason=_reason(current or items),
            scope="objects" if objects else "secrets",
            source="saved",
            selection=max(torn_down, key=lambda item: item.time).selection if torn_down else "",
            # Superseded Secrets by themselves are nothing to bring back.
            is_complete=bool(current),
        )
        for item in items:
            if item.saved.kind == SECRET:
                since = min(item.time, last_written(item.saved.live) or item.time)
                holder = Ref.of(SECRET, item.holder)
                is_superseded = not any(item is each for each in secrets)
                checkpoint.secret_copies.append(
                    SecretCopy(name_of(item.saved.live), holder, since, item.time, is_superseded)
                )
                self._secrets[holder] = item.saved

        if any(saved.kind == NAMESPACE for saved in objects):
            checkpoint.missing = dict(missing)
            checkpoint.whole_types = sorted({SECRET.resource, *(each.kind.resource for each in objects)} - set(missing))
        else:
            if objects:
                checkpoint.missing["Objects that a later namespace of this name had too"] = "its save replaced them"
            metadata = {"name": last.namespace, "uid": last.namespace_uid}
            objects.insert(0, Saved(NAMESPACE, {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
        checkpoint.remarks = _remarks(checkpoint)
        checkpoint.members = self._members(checkpoint, objects, torn_down, later)
        copies = {item.saved.ref.name: Ref.of(SECRET, item.holder) for item in secrets}
        self._contents[checkpoint.id] = SavedContents(objects, [item.saved for item in secrets], copies)
        return checkpoint

    def _earlier_ones(self, life: Checkpoint) -> list[Checkpoint]:
        """Return a checkpoint for each earlier installation in this life of the namespace."""
        name, left = life.namespace.name, []
        for volume in self._volumes.values() if any(copy.is_superseded for copy in life.secret_copies) else ():
            claim = reserved_for(volume)
            if claim and claim.namespace == name and phase_of(volume) != "Bound" and not life.has_data_of(volume):
                left.append(SavedClaim(claim, volume))
        if not left:
            return []
        volumes, claims = list(self._volumes.values()), list[Obj]()
        with suppress(Forbidden):
            claims = self._client.list(PVC, name)
        for copy in [] if self._journal.damaged else copies_in(self._journal):
            if dig(copy.volume, "metadata", "creationTimestamp"):
                volumes.append(copy.volume)
        return [
            self._earlier_one(life, each) for each in earlier_installations(left, life.secret_copies, volumes, claims)
        ]

    def _earlier_one(self, life: Checkpoint, installation: Installation) -> Checkpoint:
        holders = sorted(copy.holder.name for copy in installation.copies)
        checkpoint = replace(
            life,
            id=id_at(installation.time, tags.digest(*holders)),
            time=installation.time,
            reason="protect",
            scope="secrets",
            selection="",
            is_complete=True,
            members=installation.members,
            missing={},
            remarks=["Its Secrets are those that were last saved before its PVCs were made again."],
            whole_types=[],
            secret_copies=installation.copies,
        )
        namespace = [saved for saved in self._contents[life.id].objects if saved.kind == NAMESPACE]
        secrets = [self._secrets[copy.holder] for copy in installation.copies]
        copies = {copy.name: copy.holder for copy in installation.copies}
        self._contents[checkpoint.id] = SavedContents(namespace, secrets, copies)
        return checkpoint

    def _members(
        self, checkpoint: Checkpoint, objects: list[Saved], torn_down: list[_Item], later: list[Checkpoint]
    ) -> list[SavedClaim]:
        """Pair its PVCs with their PVs, of which a save has only the names."""
        names = {saved.ref: volume_name_of(saved.live) for saved in objects if saved.kind == PVC}
        for selection, time in {item.selection: item.time for item in torn_down}.items():
            names = self._kept_by_teardown(checkpoint.namespace.name, selection, time) | names
        members = []
        for claim, name in sorted(names.items(), key=lambda pair: pair[0].name):
            if name and (volume := self._volume(claim, name, later)):
                members.append(SavedClaim(claim, volume))
        return members

    def _volume(self, claim: Ref, name: str, later: list[Checkpoint]) -> Obj | None:
        # Whatever gives a PV another disk now writes a checkpoint first, so the oldest has the disk of the save.
        for checkpoint in reversed(later):
            member = checkpoint.member(claim.name)
            if member and member.claim == claim and name_of(member.volume) == name:
                return member.volume
        if reserved_for(self._volumes.get(name)) == claim:
            return self._volumes[name]
        copies = [] if self._journal.damaged else copies_in(self._journal)
        return next((copy.volume for copy in copies if (copy.claim_ref, copy.volume_ref.name) == (claim, name)), None)

    def _kept_by_teardown(self, namespace: str, selection: str, time: float) -> dict[Ref, str]:
        """Return the names of the PVs by their PVCs, for the teardown that saved Secrets at this time."""
        entries = [] if self._journal.damaged else self._journal.entries(TeardownEntry.TYPE)
        own = [TeardownEntry(entry) for entry in entries if entry.subjects[0].name == selection]
        kept = {}
        if own:
            nearest = min(own, key=lambda each: abs(each.planned_at - time))
            for name, (claim, _) in nearest.volumes.items():
                if claim.startswith(f"{namespace}/"):
                    kept[Ref(PVC, namespace, claim.partition("/")[2])] = name
            return kept
        # The journal has been pruned. What a teardown has kept is still reserved for its PVC.
        for name, volume in self._volumes.items():
            ref = reserved_for(volume)
            is_older = parse_time(volume["metadata"]["creationTimestamp"]) <= time + 1
            if ref and ref.namespace == namespace and phase_of(volume) != "Bound" and is_older:
                kept[ref] = name
        return kept

    @cached_property
    def _volumes(self) -> dict[str, Obj]:
        with suppress(Forbidden):
            return {name_of(volume): volume for volume in self._client.list(PV)}
        return {}

    @cached_property
    def _journal(self) -> JournalContents:
        return self._context.journal.read()


def secrets_at(time: float, saves: list[Checkpoint]) -> list[SecretCopy]:
    """Return, of each Secret in these saves, the last version that existed at this time."""
    versions = sorted((copy for each in saves for copy in each.secret_copies), key=lambda copy: copy.since)
    return list({copy.name: copy for copy in versions if copy.since <= time}.values())


def _id_of_life(time: float, namespace: str, uid: str) -> str:
    return id_at(time, tags.digest(namespace, uid))


def _keep_only(objects: list[Obj], holder: Obj) -> None:
    holder["data"]["objects"] = to_text(objects)


def _reason(items: list[_Item]) -> Reason:
    occasions = {item.occasion for item in items}
    if "deletion" in occasions:
        return "deletion"
    if any(item.selection for item in items):
        return "teardown"
    return "protect" if "ahead" in occasions else "rebuild"


def _remarks(checkpoint: Checkpoint) -> list[str]:
    remarks = []
    if checkpoint.reason == "deletion":
        remarks.append("The deletion may have taken objects before it was written.")
    for copy in checkpoint.secret_copies:
        if copy.is_superseded:
            remarks.append(
                f"If the application cannot open its data: an earlier Secret {copy.name} is kept as {copy.holder}."
            )
    return remarks


def _item(holder: Obj, data: Obj) -> _Item:
    ref, namespace, live = Ref.from_json(data["ref"]), labels_of(holder)[_SAVED_FROM], data["manifest"]
    if namespace != (ref.namespace or ref.name):
        raise ValueError("an object of another namespace")
    # A checkpoint names its copy of a Secret after the version, and a holder never changes.
    live["metadata"] |= {"uid": ref.uid, "resourceVersion": name_of(holder)}
    time = parse_time(data["saved_at"])
    return _Item(Saved(ref.kind, live), holder, namespace, data["home"], data["occasion"], data["selection"], time)


def _secret_in(holder: Obj) -> _Item:
    with decoding(SECRET, holder):
        header = json.loads(annotations_of(holder)[_HEADER])
        _require_format(holder, header["format"])
        if holder.get("data"):
            header["manifest"]["data"] = holder["data"]
        if applied := annotations_of(holder).get(LAST_APPLIED):
            header["manifest"]["metadata"]["annotations"][LAST_APPLIED] = applied
        return _item(holder, header)


def _require_format(holder: Obj, found: object) -> None:
    if str(found) != "1":
        raise DamagedRecord(f"{name_of(holder)} has saved objects of format {found}, which lifeboat.k8s never wrote.")
