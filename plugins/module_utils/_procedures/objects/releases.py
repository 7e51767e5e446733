"""The manifests of Helm releases: those of the last deployed revision, and the records that are its history."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from ..._command import Command
from ..._engine.observation import Observation
from ..._engine.run import Run
from ..._errors import BadInput
from ..._kube.kinds import NAMESPACE, PV, SECRET
from ..._kube.objects import Obj, Ref, as_manifest, name_of, namespace_of
from ..._manifests.documents import Document
from ..._manifests.helm import Revision, last_deployed, release_recorded_in
from ..._resources.checkpoints.choice import Wish, of_this_application
from ..._resources.checkpoints.model import Checkpoint, Saved, content_of
from ..._resources.checkpoints.store import CheckpointStore
from ..._resources.checkpoints.teardown_entry import TeardownEntry
from ..._resources.disks.entries import FromSnapshotEntry
from ..._resources.volumes.pairs import reserved_for
from ..._text import did_you_mean, is_namespace_name, split_list


def release_names(given: Iterable[str] | None) -> list[str]:
    names = []
    for text in split_list(given):
        namespace, _, name = (part.strip() for part in text.partition("/"))
        if not (is_namespace_name(namespace) and name) or "/" in name:
            raise BadInput(f"lifeboat_helm_releases has {text!r}. Write namespace/name, as `helm list -A` shows them.")
        names.append(f"{namespace}/{name}")
    return list(dict.fromkeys(names))


class Releases:
    """Reads releases from the cluster. What a teardown has deleted of one, or `wish` names, is in a checkpoint."""

    def __init__(self, run: Run, seen: Observation, wish: Wish, *, force: bool) -> None:
        self._force = force
        self._run, self._seen, self._wish, self._store = run, seen, wish, CheckpointStore(run.context)
        # Those that a history was read from.
        self.checkpoints: list[Checkpoint] = []
        # By the namespace/name in its objects' marks, each release as its records name it.
        self.targets: dict[str, str] = {}
        # The objects of the revisions after the deployed ones, some of which a failed upgrade has created.
        self.later: list[Document] = []

    def documents(self, release: str) -> Iterator[Document]:
        records = self._records(release)
        revisions = sorted(map(Revision.of, records), key=lambda revision: -revision.number)
        last = revisions[0]
        if last.status == "uninstalled":
            raise BadInput(f"The Helm release {release} was uninstalled. `helm rollback` brings it back.")
        if last.status.startswith("pending") and not self._force and self._is_live(release, last):
            raise BadInput(
                f"Revision {last.number} of Helm release {release} is {last.status}, so Helm may be at work on it. "
                "Wait for that, or end it with `helm rollback`. If nothing is running, add -e lifeboat_force=true."
            )
        used = last_deployed(revisions)
        if last.status != "deployed":
            which = "and is used" if used is last else f"so revision {used.number} is used, as the last deployed one"
            self._run.report.notes.append(
                f"Revision {last.number} of Helm release {release} is {last.status}, {which}."
            )
        self.targets[used.target] = release
        for revision in revisions[: revisions.index(used)]:
            with suppress(BadInput):  # Its manifest may be why it has failed.
                self.later += revision.documents(release)
        yield from used.documents(release)
        yield from used.crd_documents(release)
        yield from _left_by_hooks(release, revisions[revisions.index(used) :])
        yield from (Document(record, f"the history of Helm release {release}") for record in records)

    def _is_live(self, release: str, revision: Revision) -> bool:
        namespace, _, name = release.partition("/")
        return self._seen.find(Ref(SECRET, namespace, f"sh.helm.release.v1.{name}.v{revision.number}")) is not None

    def _records(self, release: str) -> list[Obj]:
        namespace = release.partition("/")[0]
        secrets = self._seen.list(SECRET, namespace)
        live = [as_manifest(secret) for secret in secrets if release_recorded_in(secret) == release]
        checkpoint = self._named(release, live) or self._last(release, live)
        saved = self._history(checkpoint, release) if checkpoint else []
        records = {name_of(each): each for each in (*(content_of(each.manifest) for each in saved), *live)}
        if not records:
            near = did_you_mean(release, filter(None, map(release_recorded_in, secrets)))
            raise BadInput(
                f"There is no Helm release {release}, in the cluster or in a checkpoint.{near} Only releases that Helm "
                "keeps in Secrets, as it does by default, can be read; for others, pass `helm get manifest` as a "
                "manifest. For Flux's, give the namespace of the HelmRelease."
            )
        if checkpoint and len(records) > len(live):
            self.checkpoints.append(checkpoint)
            note = f"The Helm release {release} is read from {checkpoint.describe(self._seen.now())}."
            self._run.report.notes.append(note)
        return list(records.values())

    def _named(self, release: str, live: list[Obj]) -> Checkpoint | None:
        """Return the checkpoint whose snapshots a rebuild is asked for, or has begun with, if it has the release."""
        namespace, wish = release.partition("/")[0], self._wish
        if not wish.name:
            begun = FromSnapshotEntry.in_journal(self._seen.unfinished, "open")
            wish = Wish(next((each.checkpoint for each in begun if each.entry.subjects[0].namespace == namespace), ""))
        called = called_among(self._store.of(namespace), wish) if wish.name else []
        checkpoint = next((each for each in called if self._history(each, release)), None)
        if checkpoint and has_moved_on(release, self._history(checkpoint, release), live):
            raise BadInput(
                f"The Helm release {release} has changed since {checkpoint}, and is still installed. To go back to "
                f"that, tear it down first: {Command('teardown', helm_releases=release)}"
            )
        return checkpoint

    def _last(self, release: str, live: list[Obj]) -> Checkpoint | None:
        """Return the newest checkpoint with the release's history, unless the cluster has all that counts of that."""
        namespace = release.partition("/")[0]
        checkpoints = replace(self._wish, name="").among(self._store.of(namespace))
        if live:
            checkpoints = list(filter(self._awaits_rebuild, checkpoints))
        elif home := self._seen.get(Ref(NAMESPACE, "", namespace)):
            own = of_this_application(checkpoints, home, self._volumes_in(namespace))
            checkpoints = [each for each in checkpoints if each in own or self._awaits_rebuild(each)]
        checkpoint = next((each for each in checkpoints if self._history(each, release)), None)
        return None if checkpoint and has_moved_on(release, self._history(checkpoint, release), live) else checkpoint

    def _volumes_in(self, namespace: str) -> list[Obj]:
        reserved = ((reserved_for(volume), volume) for volume in self._seen.list(PV))
        return [volume for claim, volume in reserved if claim and claim.namespace == namespace]

    def _awaits_rebuild(self, checkpoint: Checkpoint) -> bool:
        """Tell whether a teardown wrote it, and no rebuild has ended since."""
        if checkpoint.reason != "teardown":
            return False
        teardowns = TeardownEntry.in_journal(self._seen.history)
        own = [each for each in teardowns if each.entry.subjects[0].name == checkpoint.selection]
        return bool(own) and not own[-1].is_rebuilt and (own[-1].has_written(checkpoint) or not checkpoint.has_secrets)

    def _history(self, checkpoint: Checkpoint, release: str) -> list[Saved]:
        secrets = self._store.contents(checkpoint).secrets or ()
        return [saved for saved in secrets if release_recorded_in(saved.live) == release]


def _left_by_hooks(release: str, revisions: list[Revision]) -> list[Document]:
    """Return each object that the first revision's hooks name, as the newest revision that ran its hook had it.

    Every upgrade renders an install hook anew, with other random values, and does not run it.
    """
    found = {key_of_document(each): each for each in revisions[0].hook_documents(release, only_run=False)}
    for revision in reversed(revisions):
        for each in revision.hook_documents(release, only_run=True):
            if key_of_document(each) in found:
                found[key_of_document(each)] = each
    return list(found.values())


def key_of_document(document: Document) -> tuple[str, str, str]:
    return document.manifest["kind"], namespace_of(document.manifest), name_of(document.manifest)


def has_moved_on(release: str, saved: Iterable[Saved], live: Iterable[Obj]) -> bool:
    """Tell whether a live revision of the release is not among the saved ones, which are then not its history."""
    known = {each.ref.name: each.live.get("data") for each in saved}
    return any(known.get(name_of(each)) != each.get("data") for each in live if release_recorded_in(each) == release)


def called_among(checkpoints: list[Checkpoint], wish: Wish) -> list[Checkpoint]:
    """Return those that the wish names, or else the one with the snapshot whose ID it gives."""
    by_snapshot = [each for each in checkpoints if wish.name.lower() in map(str.lower, each.snapshots.values())]
    return wish.among(checkpoints) or by_snapshot
