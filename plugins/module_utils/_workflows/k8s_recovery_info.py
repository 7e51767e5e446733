"""The workflow of k8s_recovery_info."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .._deletion.findings import deletion_findings
from .._diagnosis.commands import aimed
from .._diagnosis.operations import operation_findings
from .._diagnosis.sight import Sight
from .._diagnosis.storage import diagnose_storage
from .._disks.disks import Disks
from .._engine.lease import running_operations
from .._engine.report import SEVERITIES, Finding, Severity
from .._engine.run import Run
from .._errors import BadInput, LifeboatError
from .._kube.errors import Forbidden
from .._kube.kinds import NAMESPACE, PV, PVC
from .._kube.objects import Obj, Ref
from .._text import listed
from .._volumes.selection import Selected, Selection, require_some, select

# Within a severity: first what is losing data by the second, then what one more event would lose.
_FIRST = ("pv_released", "pvc_terminating", "pvc_lost", "pv_terminating", "pv_failed", "disk_missing")


def diagnose(run: Run, options: Mapping[str, Any]) -> Obj:
    selection = Selection.from_options(options, required=False)
    sight = Sight(run, selection.namespaces | {ref.namespace for ref in selection.claims | selection.workloads})
    deletions = _deletions(run, sight, selection)
    selected = _select(sight, selection, deletions)
    disks = Disks(run, options) if options["cloud"] else None
    storage, chains = diagnose_storage(sight, selected, disks, run.report.cluster["version"])
    aim = {name: options[name] for name in ("kubeconfig", "context") if isinstance(options[name], str)}
    findings = [*_operations(run, sight, selected), *storage, *deletions]
    findings.sort(key=lambda finding: _FIRST.index(finding.code) if finding.code in _FIRST else len(_FIRST))
    run.report.findings += [replace(finding, next=aimed(finding.next, aim)) for finding in findings]
    if disks is None:
        run.report.notes.append("No cloud was asked (lifeboat_cloud is false), so a missing disk would not show.")
    if options["fail_on"]:
        run.report.errors += _alarms(findings, sight, options["fail_on"])
    examined = {
        "volumes": len({pair.volume_ref for pair in selected.pairs if pair.volume}),
        "claims": len({pair.claim_ref for pair in selected.pairs if pair.claim}),
    }
    return {"chains": chains, "unseen": list(dict.fromkeys(sight.unseen)), "examined": examined}


def _is_whole_cluster(selection: Selection) -> bool:
    return selection.everything and selection.selector is None


def _deletions(run: Run, sight: Sight, selection: Selection) -> list[Finding]:
    if not _is_whole_cluster(selection) and not selection.namespaces:
        return []
    namespaces = () if selection.everything else sorted(selection.namespaces)
    found = deletion_findings(run.client, namespaces, concurrency=run.settings.concurrency)
    sight.unseen += found.unseen
    return found.findings


def _select(sight: Sight, selection: Selection, deletions: list[Finding]) -> Selected:
    sight.with_orphans = {finding.target.namespace for finding in deletions}
    try:
        selected = select(sight, selection)
        if selection.selector or selection.workloads:
            require_some(selected)
    except (BadInput, Forbidden) as error:
        if sight.hidden & {PV, PVC}:
            raise LifeboatError(" ".join(["The selection could not be looked up.", *sight.unseen[-2:]])) from error
        raise
    return selected


def _operations(run: Run, sight: Sight, selected: Selected) -> list[Finding]:
    namespace = run.settings.journal_namespace
    # Leases before and after: a run that starts or ends while the journal is read is not one that was killed.
    before = sight.attempt("which runs are alive", lambda: running_operations(run.client, namespace))
    journal = sight.attempt("the journal, so nor unfinished operations", lambda: sight.unfinished)
    if journal is None or not (journal.operations or journal.damaged):
        return []
    running = None if before is None else before | running_operations(run.client, namespace)
    if alive := sorted({operation.id for operation in journal.operations} & (running or set())):
        run.report.notes.append(f"Operation {listed(alive)} is running now: some findings may be its work in progress.")
    subjects = {ref for pair in selected.pairs for ref in pair.subjects}

    def is_selected(ref: Ref) -> bool:
        namespace = ref.name if ref.kind == NAMESPACE else ref.namespace
        return ref in subjects or namespace in selected.selection.namespaces or _is_whole_cluster(selected.selection)

    return list(operation_findings(journal, namespace, running, is_selected))


def _alarms(findings: list[Finding], sight: Sight, fail_on: Severity) -> list[str]:
    """A scheduled check must not pass because it was blind."""
    levels = SEVERITIES[: SEVERITIES.index(fail_on) + 1]
    alarms = []
    if count := len({(finding.code, finding.target) for finding in findings if finding.severity in levels}):
        alarms.append(f"lifeboat_fail_on is {fail_on}, and {count} of the findings reached that severity.")
    if sight.hidden or (sight.unseen and "warning" in levels):
        alarms.append(f"lifeboat_fail_on is {fail_on}, and part of the cluster could not be seen.")
    return alarms
