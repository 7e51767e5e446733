"""The revisions of Helm releases that a checkpoint holds."""

from __future__ import annotations

from collections.abc import Iterable

from ..._errors import BadInput
from ..._kube.kinds import SECRET
from ..._kube.objects import Obj
from ..._kube.view import View
from ..._manifests.helm import Revision, release_recorded_in
from .model import Saved


def of_other_installs(seen: View, saved: Iterable[Saved]) -> set[tuple[str, str]]:
    """Return the keys of the revisions from before a release was installed anew. Helm would take them for history."""
    revisions = [each for each in saved if release_recorded_in(each.manifest)]
    revisions.sort(key=lambda each: each.live["metadata"].get("creationTimestamp", ""))
    latest = {release_recorded_in(each.manifest): each.manifest for each in revisions}
    for namespace in {each.ref.namespace for each in revisions}:
        latest |= {release_recorded_in(secret): secret for secret in seen.list(SECRET, namespace)}
    stale = set()
    for each in revisions:
        own, present = _installed(each.manifest), _installed(latest[release_recorded_in(each.manifest)])
        if own and present and own != present:
            stale.add(each.key)
    return stale


def _installed(record: Obj) -> str:
    """Return when its release was first installed. A record that cannot be read is brought back as it was."""
    try:
        return Revision.of(record).installed
    except BadInput:
        return ""
