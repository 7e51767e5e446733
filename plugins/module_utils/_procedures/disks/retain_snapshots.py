"""Set Retain on the contents of snapshots that a deletion would erase, as on a PV."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from functools import partial

from ..._command import Command
from ..._engine.context import Context
from ..._engine.letting_go import Consent
from ..._engine.observation import Observation
from ..._engine.phases import Phases, Protect
from ..._engine.plan import Job, Plan, Stage, Step
from ..._engine.report import Refusal
from ..._engine.run import Run
from ..._errors import LifeboatError
from ..._kube.errors import Forbidden, NotFound, ServerError
from ..._kube.kinds import NAMESPACE, PV
from ..._kube.objects import Obj, Ref, dig, is_terminating
from ..._kube.view import View
from ..._resources.cascade.snapshots import Content, condemned_contents, known_at_stake
from ..._resources.cascade.walk import IfDeleted, UnderWay
from ..._resources.disks.csi.objects import VOLUME_SNAPSHOT, handle_of
from ..._resources.volumes.pairs import reserved_for
from ..._resources.volumes.selection import Selected
from ..._text import listed

ORIGINAL_POLICY = "lifeboat.k8s/original-deletion-policy"
_MOST_NOTES = 10


def retain_condemned_snapshots(
    run: Run, seen: Observation, namespaces: Collection[str] | None
) -> Phases[list[Content]]:
    """Keep the snapshots of these namespaces, or with None of all, that a deletion under way would erase."""
    found: list[Content] = []
    try:
        if namespaces is None or namespaces:
            found.extend(condemned_contents(seen, namespaces))
    except (Forbidden, ServerError) as error:
        _tell_of_unknown(run, seen, namespaces or (), error)
    yield Protect(plan_retain_snapshots(seen, found))
    return found


def namespaces_of(selected: Selected) -> set[str] | None:
    """Return the namespaces that a selection touches, or None for the whole cluster."""
    selection = selected.selection
    if selection.everything and selection.selector is None:
        return None
    return {*selection.namespaces, *(pair.claim_ref.namespace for pair in selected.pairs if pair.claim_ref)}


def plan_keep_snapshots(cascade: IfDeleted, consent: Consent) -> Plan:
    """Plan Retain for the snapshots that these deletions would erase without consent."""
    return plan_retain_snapshots(cascade.seen, known_at_stake(cascade, consent))


def plan_retain_snapshots(seen: View, contents: Iterable[Content]) -> Plan:
    contents = list(contents)
    jobs = []
    for content in contents:
        detail = f"Set the policy to Retain (was Delete), which keeps {_stored(content)} of {content.snapshot}"
        step = Step("retain_snapshot", content.ref, detail, partial(_retain, content), needs_approval=False)
        jobs.append(Job((content.ref,), [step]))
    return Plan([Stage("Retain", jobs, is_urgent=True)], notes=list(_ways_back(seen, contents)))


def set_snapshot_retain(content: Obj) -> None:
    if content["spec"]["deletionPolicy"] != "Retain":
        content["metadata"].setdefault("annotations", {})[ORIGINAL_POLICY] = content["spec"]["deletionPolicy"]
        content["spec"]["deletionPolicy"] = "Retain"


def _retain(content: Content, context: Context) -> None:
    try:
        reply = context.client.edit(content.ref.kind, content.obj, set_snapshot_retain)
    except NotFound as error:
        raise LifeboatError(f"It went before Retain could be set, and {_stored(content)} went too.") from error
    if dig(reply, "spec", "deletionPolicy") != "Retain":
        raise LifeboatError(
            "Retain did not hold, so a mutating webhook or policy rewrites it. Exempt it from that webhook "
            "(`kubectl get mutatingwebhookconfigurations`), and run the same command again."
        )
    if is_terminating(reply):
        context.report.notes.append(
            f"{content.ref} was being deleted already, so Retain may have come too late, and the object goes anyway. "
            f"Look for {_stored(content)} on the storage itself."
        )


def _stored(content: Content) -> str:
    if content.is_group:
        return f"the group snapshot {dig(content.obj, 'status', 'volumeGroupSnapshotHandle') or ''}".rstrip()
    return f"the snapshot {handle_of(content.obj)}".rstrip()


def _ways_back(seen: View, contents: list[Content]) -> Iterator[str]:
    """Yield the notes on how to use the kept snapshots, and on how to erase them."""
    singles = [content for content in contents if not content.is_group]
    for content in singles[:_MOST_NOTES]:
        claim = _source_claim(seen, content) or f"{content.snapshot.namespace}/PVC"
        restore = Command("restore", claims=claim, snapshot_name=content.ref.name, allow_downtime=True)
        yield f"{content.snapshot} goes, and its snapshot is kept. To put the PVC back to it: `{restore}`"
    if groups := [content.snapshot for content in contents if content.is_group]:
        yield (
            f"The snapshots of {listed(groups)} are kept. Each is restored by the name of its VolumeSnapshotContent, "
            "as lifeboat_snapshot_name of restore."
        )
    if contents:
        yield (
            "The tool that took the kept snapshots no longer expires them. `kubectl get volumesnapshotcontents` lists "
            "them, and docs/runbooks/snapshots.md says how to give one a VolumeSnapshot again, or to erase it."
        )


def _source_claim(seen: View, content: Content) -> str:
    """Return the PVC whose PV has the disk that the snapshot was taken of, or nothing if there is none."""
    disk = (dig(content.obj, "spec", "driver"), dig(content.obj, "spec", "source", "volumeHandle"))
    try:
        volumes = seen.list(PV) if all(disk) else []
    except Forbidden:
        return ""
    for volume in volumes:
        source = volume["spec"].get("csi") or {}
        if (source.get("driver"), source.get("volumeHandle")) == disk and (claim := reserved_for(volume)):
            return claim.full_name
    return ""


def _tell_of_unknown(run: Run, seen: View, namespaces: Collection[str], error: LifeboatError) -> None:
    """Fail the run for each namespace that is being deleted with snapshots, or that may have some."""
    cascade = UnderWay(seen)
    for ref in (Ref(NAMESPACE, "", name) for name in sorted(namespaces)):
        if cascade.takes_contents(ref) and _may_have_snapshots(seen, ref.name):
            detail = f"Its VolumeSnapshots could not be checked, so their snapshots may be erased with it. {error}"
            run.results.refusals.append(Refusal(ref, detail, "Apply rbac/repair.yml, and run the same command again."))


def _may_have_snapshots(seen: View, namespace: str) -> bool:
    try:
        kind = seen.kind(VOLUME_SNAPSHOT.api_version, VOLUME_SNAPSHOT.name)
        return kind is not None and bool(seen.list(kind, namespace))
    except (Forbidden, ServerError):
        return True
