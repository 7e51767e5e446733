"""The workflow of k8s_recovery_info, which can also be the last link of a repair chain."""

from __future__ import annotations

from dataclasses import replace

from ..._engine.lease import running_operations
from ..._engine.phases import Phases
from ..._engine.report import SEVERITIES, Finding, Severity
from ..._engine.run import Run
from ..._errors import BadInput, LifeboatError
from ..._kube.errors import Forbidden
from ..._kube.kinds import NAMESPACE, PV, PVC
from ..._kube.objects import Obj, Ref
from ..._procedures.chain import TO_VERIFY
from ..._procedures.deletions.findings import deletion_findings
from ..._procedures.volumes.verification import verify
from ..._resources.disks.disks import Disks
from ..._resources.managers.findings import paused_manager_findings
from ..._resources.verdict.facts import Scope
from ..._resources.verdict.judge import judge
from ..._resources.verdict.partial_view import PartialView
from ..._resources.volumes.selection import Selected, Selection, require_some, select
from ..._text import listed
from .commands import aimed
from .operations import operation_findings
from .options import DiagnoseOptions

# Within a severity: first what is losing data by the second, then what one more event would lose.
_FIRST = ("pv_released", "pvc_terminating", "pvc_condemned", "pvc_lost", "pv_terminating", "pv_failed", "disk_missing")


def diagnose(run: Run, options: DiagnoseOptions) -> Obj:
    selection = Selection.from_options(options.selection, required=False)
    view = PartialView(
        run.context, selection.namespaces | {ref.namespace for ref in selection.claims | selection.workloads}
    )
    deletions = _deletions(run, view, selection)
    selected = _select(view, selection, deletions)
    disks = Disks(run, options.clouds) if options.clouds.cloud else None
    whole = frozenset() if selection.selector else selection.namespaces
    verdict = judge(view, Scope(selected.pairs, whole, _is_whole_cluster(selection)), disks)
    chains = verdict.chains()
    given = {"kubeconfig": options.kubeconfig, "context": options.context}
    aim = {name: value for name, value in given.items() if isinstance(value, str)}
    findings = [*_operations(run, view, selected), *verdict.findings, *deletions]
    findings.sort(key=lambda finding: _FIRST.index(finding.code) if finding.code in _FIRST else len(_FIRST))
    run.report.findings += [replace(finding, next=aimed(str(finding.next), aim)) for finding in findings]
    if disks is None:
        run.report.notes.append("No cloud was asked (lifeboat_cloud is false), so a missing disk would not show.")
    if options.fail_on:
        run.results.errors += _alarms(findings, view, options.fail_on)
    examined = {
        "volumes": len({pair.volume_ref for pair in selected.pairs if pair.volume}),
        "claims": len({pair.claim_ref for pair in selected.pairs if pair.claim}),
    }
    return {"chains": chains, "unseen": list(dict.fromkeys(view.unseen)), "examined": examined}


def _is_whole_cluster(selection: Selection) -> bool:
    return selection.everything and selection.selector is None


def _deletions(run: Run, view: PartialView, selection: Selection) -> list[Finding]:
    if not _is_whole_cluster(selection) and not selection.namespaces:
        return []
    namespaces = () if selection.everything else sorted(selection.namespaces)
    found = deletion_findings(run.client, namespaces, concurrency=run.settings.concurrency)
    view.unseen += found.unseen
    return found.findings


def _select(view: PartialView, selection: Selection, deletions: list[Finding]) -> Selected:
    view.with_orphans = {finding.target.namespace for finding in deletions}
    try:
        selected = select(view, selection, ephemeral=True)
        if selection.selector or selection.workloads:
            require_some(selected)
    except (BadInput, Forbidden) as error:
        if view.hidden & {PV, PVC}:
            raise LifeboatError(" ".join(["The selection could not be looked up.", *view.unseen[-2:]])) from error
        raise
    return selected


def _operations(run: Run, view: PartialView, selected: Selected) -> list[Finding]:
    namespace = run.settings.journal_namespace
    # Leases before and after: a run that starts or ends while the journal is read is not one that was killed.
    before = view.attempt("which runs are alive", lambda: running_operations(run.client, namespace))
    journal = view.attempt("the journal, so nor unfinished operations", lambda: view.unfinished)
    if journal is None or not (journal.operations or journal.damaged):
        return []
    running = None if before is None else before | running_operations(run.client, namespace)
    if alive := sorted({operation.id for operation in journal.operations} & (running or set())):
        run.report.notes.append(f"Operation {listed(alive)} is running now: some findings may be its work in progress.")
    subjects = {ref for pair in selected.pairs for ref in pair.subjects}

    def is_selected(ref: Ref) -> bool:
        namespace = ref.name if ref.kind == NAMESPACE else ref.namespace
        return ref in subjects or namespace in selected.selection.namespaces or _is_whole_cluster(selected.selection)

    return [
        *operation_findings(journal, namespace, running, is_selected),
        *paused_manager_findings(view, journal, running or (), is_selected),
    ]


def _alarms(findings: list[Finding], view: PartialView, fail_on: Severity) -> list[str]:
    """A scheduled check must not pass because it was blind."""
    levels = SEVERITIES[: SEVERITIES.index(fail_on) + 1]
    alarms = []
    if count := len({(finding.code, finding.target) for finding in findings if finding.severity in levels}):
        alarms.append(f"lifeboat_fail_on is {fail_on}, and {count} of the findings reached that severity.")
    if view.hidden or (view.unseen and "warning" in levels):
        alarms.append(f"lifeboat_fail_on is {fail_on}, and part of the cluster could not be seen.")
    return alarms


def diagnose_or_verify(run: Run, options: DiagnoseOptions) -> Phases[Obj]:
    if not options.verify:
        return diagnose(run, options)
    if TO_VERIFY not in run.link.facts:
        raise BadInput("verify needs continues, with the result of a pv_rebind task or of a later task of its chain.")
    return (yield from verify(run))
