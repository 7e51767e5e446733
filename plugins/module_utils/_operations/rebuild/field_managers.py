"""Apply in the name of the user's own tool. Under a name of ours, that tool's next apply would conflict."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import replace

from ..._kube.client import FIELD_MANAGER
from ..._kube.kinds import PV, Kind
from ..._kube.objects import Obj, annotations_of, dig
from ..._manifests.helm import marked_for, release_owning
from ..._procedures.objects.appliers import Applier, key_of
from ..._procedures.objects.bundle import Item
from ..._resources.volumes.manifests import LAST_APPLIED
from ..._resources.volumes.pairs import policy_of

_MOST_ANNOTATION_BYTES = 100_000
# With no manager at all, the server gives every field to a new one, `before-first-apply`.
_NOTHING: Obj = {"f:metadata": {"f:annotations": {"f:lifeboat.k8s/no-field": {}}}}


def as_its_tool_applies(item: Item, live: Obj | None, recorded: Mapping[str, Applier]) -> Item:
    known = Applier.of(live) if live else recorded.get(key_of(item.ref))
    applier = known or Applier.guessed(item.ref, item.manifest)
    if release := release_owning(item.manifest):
        applier = Applier("helm", helm_release=release)
    manifest = marked_for(applier.helm_release, item.manifest) if applier.helm_release else item.manifest
    if item.ref.kind == PV:
        # It is applied with its claimRef, which a tool that owned it would remove with its next apply.
        return replace(item, manifest=manifest)
    if applier.is_client_side and len(text := json.dumps(manifest, separators=(",", ":"))) < _MOST_ANNOTATION_BYTES:
        annotations = {**annotations_of(manifest), LAST_APPLIED: text}
        manifest = {**manifest, "metadata": {**manifest["metadata"], "annotations": annotations}}
    return replace(item, manifest=manifest, manager=applier.manager)


def stands_in_the_way(kind: Kind, manifest: Obj, live: Obj) -> bool:
    """Whether a field that we own, from a repair or an apply, could make the user's apply conflict."""
    for entry in filter(_is_ours, dig(live, "metadata", "managedFields") or ()):
        fields = dig(entry, "fieldsV1", "f:spec")
        is_harmless = kind == PV and policy_of(manifest) == policy_of(live)
        if entry["operation"] == "Apply" or (fields and not is_harmless):
            return True
    return False


def disown(obj: Obj) -> None:
    entries = dig(obj, "metadata", "managedFields") or []
    if ours := next(filter(_is_ours, entries), None):
        others = [entry for entry in entries if not _is_ours(entry)]
        placeholder = {key: value for key, value in ours.items() if key != "subresource"}
        obj["metadata"]["managedFields"] = [*others, placeholder | {"operation": "Update", "fieldsV1": _NOTHING}]


def _is_ours(entry: Obj) -> bool:
    return bool(entry.get("manager") == FIELD_MANAGER)
