"""The manifests of Helm releases: those of the last revision, and the records that are its history."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..._engine.run import Run
from ..._errors import BadInput
from ..._kube.kinds import SECRET
from ..._kube.objects import Obj, as_manifest, name_of
from ..._kube.view import View
from ..._manifests.documents import Document
from ..._manifests.helm import Revision, release_recorded_in
from ..._resources.saved.model import content_of
from ..._resources.saved.releases import of_other_installs
from ..._resources.saved.store import SavedSecrets
from ..._text import did_you_mean, is_namespace_name, split_list


def release_names(given: Iterable[str] | None) -> list[str]:
    names = []
    for text in split_list(given):
        namespace, _, name = (part.strip() for part in text.partition("/"))
        if not (is_namespace_name(namespace) and name) or "/" in name:
            raise BadInput(f"lifeboat_helm_releases has {text!r}. Write namespace/name, as `helm list -A` shows them.")
        names.append(f"{namespace}/{name}")
    return list(dict.fromkeys(names))


def release_documents(run: Run, seen: View, releases: list[str]) -> Iterator[Document]:
    for release in releases:
        records = _records(run, seen, release.partition("/")[0], release)
        last = max(map(Revision.of, records), key=lambda revision: revision.number)
        if last.status == "uninstalled":
            raise BadInput(f"The Helm release {release} was uninstalled. `helm rollback` brings it back.")
        if last.status != "deployed":
            run.report.notes.append(f"Revision {last.number} of Helm release {release} is {last.status}, and is used.")
        yield from last.documents(release)
        yield from (Document(record, f"the history of Helm release {release}") for record in records)


def _records(run: Run, seen: View, namespace: str, release: str) -> list[Obj]:
    """A teardown that is under way has deleted some, and saved them all."""
    live = [as_manifest(secret) for secret in seen.list(SECRET, namespace) if release_recorded_in(secret)]
    saved = SavedSecrets.read(run.client, run.journal.namespace, namespace).current.values()
    stale = of_other_installs(seen, saved)
    is_live = release in map(release_recorded_in, live)
    kept = [content_of(e.manifest) for e in saved if e.key not in stale and not (is_live and e.occasion == "ahead")]
    records = {name_of(record): record for record in (*kept, *live)}.values()
    if found := [record for record in records if release_recorded_in(record) == release]:
        return found
    near = did_you_mean(release, filter(None, map(release_recorded_in, records)))
    raise BadInput(
        f"There is no Helm release {release}, in the cluster or saved by a teardown.{near} Only releases that Helm "
        "keeps in Secrets, as it does by default, can be read; for others, pass `helm get manifest` as a manifest."
    )
