"""Saved revisions of Helm releases."""

from __future__ import annotations

from collections.abc import Iterable

from ..._errors import BadInput
from ..._kube.kinds import SECRET
from ..._kube.objects import Obj
from ..._kube.view import View
from ..._manifests.helm import Revision, release_recorded_in
from .model import Saved


def of_other_installs(seen: View, saved: Iterable[Saved]) -> set[tuple[str, str]]:
    """The keys of the revisions from before a release was installed anew. Helm would take them for its history."""
    records = sorted((each for each in saved if release_recorded_in(each.manifest)), key=lambda each: each.saved_at)
    live = [secret for name in {each.ref.namespace for each in records} for secret in seen.list(SECRET, name)]
    latest = {release_recorded_in(record): record for record in (*(each.manifest for each in records), *live)}
    installs = {release: _installed(record) for release, record in latest.items() if release}
    times = {each.key: {_installed(each.manifest), installs[release_recorded_in(each.manifest)]} for each in records}
    return {key for key, both in times.items() if len(both - {""}) > 1}


def _installed(record: Obj) -> str:
    """A record that cannot be read is brought back as it was."""
    try:
        return Revision.of(record).installed
    except BadInput:
        return ""
