"""Which tool applies each object, so that a rebuild can leave the object's fields with that tool."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from ..._engine.entry import Entry
from ..._engine.journal import JournalContents
from ..._engine.typed_entry import Key, TypedEntry
from ..._engine.undo import LeftAsItIs, Undo
from ..._kube.client import FIELD_MANAGER
from ..._kube.kinds import PV, SECRET
from ..._kube.objects import LAST_APPLIED, Obj, Ref, annotations_of, labels_of, managed_fields_of
from ..._manifests.helm import marked_for, release_owning
from .object_set import Member

# These take any field by force, and would lose their tracking marks to an apply in their name.
_NOT_IMPERSONATED = (FIELD_MANAGER, "argocd-controller", "kustomize-controller", "helm-controller")
_MOST_ANNOTATION_BYTES = 100_000


@dataclass(frozen=True)
class Applier:
    manager: str
    # `kubectl apply` without --server-side, which keeps the last manifest in an annotation.
    is_client_side: bool = False
    helm_release: str = ""

    @classmethod
    def of(cls, live: Obj) -> Applier:
        entries = [each for each in managed_fields_of(live) if not each.get("subresource")]
        author: Obj = max(entries, key=lambda each: len(json.dumps(each.get("fieldsV1"))), default={})
        if release := release_owning(live):
            return cls("helm", helm_release=release)
        is_applied = author.get("operation") == "Apply" and author["manager"] not in _NOT_IMPERSONATED
        manager = author["manager"] if is_applied else "kubectl"
        return cls(manager, manager == "kubectl" and LAST_APPLIED in annotations_of(live))

    @classmethod
    def guessed(cls, ref: Ref, manifest: Obj) -> Applier:
        """Either kind of `kubectl apply` works after this. A Secret's values are not repeated on a guess."""
        if labels_of(manifest).get("app.kubernetes.io/managed-by") == "Helm":
            return cls("helm")
        return cls("kubectl", ref.kind != SECRET)


class AppliersEntry(TypedEntry):
    """Which tool applied each object of a teardown. An object is named by `key_of`."""

    TYPE = "appliers"
    _groups = Key[list[Obj]]("groups")

    @classmethod
    def new(cls, selection: Ref, objects: Mapping[Applier, list[str]]) -> Entry:
        groups = [
            {"manager": each.manager, "client_side": each.is_client_side, "release": each.helm_release, "objects": keys}
            for each, keys in objects.items()
        ]
        return Entry(cls.TYPE, (selection,), {"groups": groups}, state="done")

    @property
    def by_object(self) -> dict[str, Applier]:
        appliers = {}
        for group in self._groups:
            for key in group["objects"]:
                appliers[key] = Applier(group["manager"], group["client_side"], group["release"])
        return appliers

    def undo(self) -> Undo:
        return LeftAsItIs("It is a note for rebuild, and stands for no change.")


def key_of(ref: Ref) -> str:
    return f"{ref.kind.resource} {ref.full_name}"


def appliers_entries(whole: Ref, objects: Iterable[tuple[Ref, Obj]]) -> list[Entry]:
    groups = defaultdict(list)
    for ref, obj in objects:
        groups[Applier.of(obj)].append(key_of(ref))
    return [AppliersEntry.new(whole, groups)] if groups else []


def recorded_appliers(journal: JournalContents) -> dict[str, Applier]:
    appliers: dict[str, Applier] = {}
    for recorded in AppliersEntry.in_journal(journal):
        appliers |= recorded.by_object
    return appliers


def as_its_tool_applies(item: Member, live: Obj | None, recorded: Mapping[str, Applier]) -> Member:
    """Return the item as the user's own tool would apply it. Under a name of ours, its next apply would conflict."""
    known = Applier.of(live) if live else recorded.get(key_of(item.ref))
    applier = known or Applier.guessed(item.ref, item.manifest)
    if (release := release_owning(item.manifest)) or item.release:
        applier = Applier("helm", helm_release=release)
    manifest = marked_for(applier.helm_release, item.manifest) if applier.helm_release else item.manifest
    if item.ref.kind == PV:
        # It is applied with its claimRef, which a tool that owned it would remove with its next apply.
        return replace(item, manifest=manifest)
    if applier.is_client_side and len(text := json.dumps(manifest, separators=(",", ":"))) < _MOST_ANNOTATION_BYTES:
        annotations = {**annotations_of(manifest), LAST_APPLIED: text}
        manifest = {**manifest, "metadata": {**manifest["metadata"], "annotations": annotations}}
    return replace(item, manifest=manifest, manager=applier.manager)
