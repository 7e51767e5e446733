"""The cluster-wide objects of a namespace's Helm releases. No checkpoint holds them, but the releases' records do."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from ..._errors import BadInput
from ..._kube.errors import Invalid
from ..._kube.kinds import CRD, NAMESPACE, PV
from ..._kube.objects import Obj, Ref, apply_merge_patch, managed_fields_of, merge_patch, name_of
from ..._kube.view import View
from ..._manifests.documents import Document
from ..._manifests.helm import Revision, is_kept_by_helm, last_deployed, release_owning, release_recorded_in
from ..._resources.assigned import asking, asks_for, assigned_to, without_blank_cas
from ..._resources.checkpoints.model import Saved


def cluster_objects(seen: View, saved: Iterable[Saved], later: Iterable[Saved]) -> tuple[list[Saved], list[Saved]]:
    """Return those objects as the `saved` records would have them, and as they are.

    The `later` records tell which objects and fields have been added since.
    """
    records = [each for each in saved if release_recorded_in(each.live)]
    then: dict[Ref, Obj] = {}
    made_once: dict[Ref, Obj] = {}
    for release, revisions in _by_release(records).items():
        if revisions[0].status != "uninstalled":
            deployed = last_deployed(revisions)
            then |= _cluster_wide(seen, deployed.documents(release))
            made_once |= _cluster_wide(seen, deployed.crd_documents(release))
    known = [each.live.get("data") for each in records]
    since: dict[Ref, Obj] = {}
    for release, revisions in _by_release(each for each in later if each.live.get("data") not in known).items():
        for revision in reversed(revisions):
            with suppress(BadInput):  # Its manifest may be why it has failed.
                since |= _cluster_wide(seen, revision.documents(release))
    wanted = [Saved(ref.kind, manifest) for ref, manifest in made_once.items() if not seen.get(ref)]
    present = []
    for ref, manifest in (since | then).items():
        live = seen.get(ref)
        if live is None:
            wanted += [Saved(ref.kind, manifest)] if ref in then else []
        elif release_owning(live) != release_owning(manifest):
            continue
        elif ref in then:
            wanted.append(Saved(ref.kind, _rolled_back(seen, ref, live, manifest, since.get(ref, manifest))))
            present.append(Saved(ref.kind, live))
        elif ref.kind != CRD and not is_kept_by_helm(live):  # A CRD would take other namespaces' resources along.
            present.append(Saved(ref.kind, live))
    return wanted, present


def _by_release(secrets: Iterable[Saved]) -> dict[str, list[Revision]]:
    """Return each release's revisions, newest first."""
    found = defaultdict(list)
    for secret in secrets:
        if release := release_recorded_in(secret.live):
            with suppress(BadInput):  # Such a record goes back as any other Secret does.
                revision = Revision.of(secret.live)
                found[release].append(revision)
    return {release: sorted(revisions, key=lambda each: -each.number) for release, revisions in found.items()}


def _cluster_wide(seen: View, documents: Iterable[Document]) -> dict[Ref, Obj]:
    found = {}
    for manifest in (document.manifest for document in documents):
        kind = seen.kind(manifest["apiVersion"], manifest["kind"])
        if kind is None or kind.namespaced or kind in (NAMESPACE, PV):
            continue
        # A controller fills in the rules of an aggregated ClusterRole.
        left_out = ("status", "rules") if "aggregationRule" in manifest else ("status",)
        content = {key: value for key, value in without_blank_cas(kind, manifest).items() if key not in left_out}
        metadata = {
            key: value for key, value in manifest["metadata"].items() if key in ("name", "labels", "annotations")
        }
        found[Ref(kind, "", name_of(manifest))] = content | {"metadata": metadata}
    return found


def _rolled_back(seen: View, ref: Ref, live: Obj, manifest: Obj, later: Obj) -> Obj:
    """Return the object as going back from the `later` manifest would leave it. Only the server knows its defaults."""

    def change(obj: Obj) -> None:
        apply_merge_patch(obj, merge_patch(later, manifest))
        apply_merge_patch(obj, manifest)
        obj |= asking(obj, asks_for(ref.kind, obj, assigned_to(ref.kind, live)))

    try:
        reply = seen.client.edit(ref.kind, live, change, dry_run=True)
    except Invalid:
        return manifest
    return {**reply, "metadata": reply["metadata"] | {"managedFields": managed_fields_of(live)}}
