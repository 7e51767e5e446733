"""The findings and chains of the selected claims and volumes."""

from __future__ import annotations

import re
import shlex
from collections import defaultdict
from dataclasses import replace
from functools import cache

from ..._command import Command, NextStep
from ..._engine.report import Finding
from ..._kube.kinds import ATTACHMENT, CSI_NODE, NAMESPACE, NODE, PV, PVC
from ..._kube.objects import Obj, Ref, is_terminating, labels_of, name_of, phase_of
from ..._resources.chains import chains_of, volume_concerned
from ..._resources.disks.disks import Disks
from ..._resources.disks.findings import disk_findings, shared_findings
from ..._resources.topology.nodes import Nodes
from ..._resources.volumes.attachments import node_of, stuck_attachments, volume_of
from ..._resources.volumes.copies import copies_in
from ..._resources.volumes.pairs import Pair, policy_of, volume_name_of
from ..._resources.volumes.selection import Selected
from .binding import Surroundings, binding_findings, recover
from .partial_view import PartialView
from .placement import placement_findings
from .users import users_of

_CONSENTS = ("allow_restore", "allow_downtime")


def diagnose_storage(
    view: PartialView, selected: Selected, disks: Disks | None, version: str
) -> tuple[list[Finding], list[Obj]]:
    """Without `disks`, no cloud is called."""
    pairs = selected.pairs
    volumes = [pair.volume for pair in pairs if pair.volume and not pair.contested]
    nodes = view.trimmed(NODE, "the nodes, so nor affinity conflicts and stuck attachments", _trim_node)
    index = None if nodes is None else _index(view, nodes, version)
    around = _surroundings(view, selected)
    findings = [
        found for pair in pairs for found in (*binding_findings(pair, around), *placement_findings(pair, index))
    ]
    findings += _sharing(volumes, view.list(PV))
    findings += disk_findings(disks, volumes) if disks else []
    findings += [] if nodes is None else _attachment_findings(view, selected, nodes)
    affected = _affected(pairs, findings)
    replacements = {id(old): new for pair, own in affected for old, new in zip(own, _agreed(pair, own), strict=True)}
    findings = [replacements.get(id(finding), finding) for finding in findings]
    return findings, _chains(view, [pair for pair, _ in affected], findings, disks)


def _trim_node(node: Obj) -> Obj:
    """A node's status lists its images, which are most of its size."""
    return {"metadata": {"name": name_of(node), "labels": labels_of(node)}}


def _index(view: PartialView, nodes: list[Obj], version: str) -> Nodes:
    csi_nodes = view.trimmed(CSI_NODE, "which CSI drivers the nodes run", lambda obj: obj)
    minor = re.match(r"v1\.(\d+)", version)
    return Nodes(nodes, csi_nodes, int(minor[1]) if minor else None)


def _surroundings(view: PartialView, selected: Selected) -> Surroundings:
    @cache
    def copied() -> set[Ref] | None:
        return view.attempt("the journal's copies", lambda: {copy.volume_ref for copy in copies_in(view.history)})

    def journalled(volume: Ref) -> bool | None:
        known = copied()
        return None if known is None else volume in known

    dying: list[Obj] | None = None
    if any(is_terminating(pair.claim) for pair in selected.pairs):
        what = "which namespaces are being deleted"
        dying = view.trimmed(NAMESPACE, what, lambda namespace: namespace if is_terminating(namespace) else None)
    bound = frozenset(Ref.of(PVC, claim) for claim in view.list(PVC) if volume_name_of(claim))
    return Surroundings(frozenset(map(name_of, dying or ())), bound, journalled, frozenset(view.hidden))


def _sharing(volumes: list[Obj], every_volume: list[Obj]) -> list[Finding]:
    """Once every volume on a shared disk is retained, the cure is to remove those that nothing uses."""
    by_name = {name_of(volume): volume for volume in every_volume}
    findings = []
    for finding in shared_findings(volumes, every_volume):
        names = sorted([finding.target.name, *finding.data["volumes"]])
        unused = [name for name in names if phase_of(by_name[name]) != "Bound"]
        if any(policy_of(by_name[name]) != "Retain" for name in names):
            findings.append(finding)
        elif 0 < len(unused) < len(names):
            findings.append(replace(finding, next=_removal(*unused)))
        else:
            findings.append(replace(finding, next="Keep one volume for the disk, or give each its own copy."))
    return findings


def _removal(*volumes: str) -> str:
    return shlex.join(["kubectl", "delete", "pv", *volumes])


def _attachment_findings(view: PartialView, selected: Selected, nodes: list[Obj]) -> list[Finding]:
    pairs = {pair.volume_ref.name: pair for pair in selected.pairs if pair.volume_ref and not pair.contested}
    whole_cluster = selected.selection.everything and selected.selection.selector is None

    def keep(attachment: Obj) -> Obj | None:
        return attachment if whole_cluster or volume_of(attachment) in pairs else None

    findings = []
    for stuck in stuck_attachments(view.trimmed(ATTACHMENT, "the attachments", keep) or (), nodes, view.now()):
        ref, volume = Ref.of(ATTACHMENT, stuck.attachment), volume_of(stuck.attachment)
        if pair := pairs.get(volume):
            command: NextStep = recover(pair)
        else:
            command = shlex.join(["kubectl", "describe", "volumeattachment", ref.name])
        data = {"volume": volume, "node": node_of(stuck.attachment), "node_is_gone": stuck.node_is_gone}
        findings.append(
            Finding("attachment_stuck", "error", ref, f"An attachment is stuck. {stuck.cause}", command, data)
        )
    return findings


def _affected(pairs: list[Pair], findings: list[Finding]) -> list[tuple[Pair, list[Finding]]]:
    """The pairs that have more than advice, each with those findings."""
    by_subject: dict[Ref, list[Finding]] = defaultdict(list)
    for finding in findings:
        if finding.severity != "advice":
            is_claim = finding.target.kind == PVC
            by_subject[finding.target if is_claim else Ref(PV, "", volume_concerned(finding))].append(finding)
    affected = []
    for pair in pairs:
        subjects = (pair.claim_ref if pair.claim else None, None if pair.contested else pair.volume_ref)
        if own := [finding for ref in subjects if ref for finding in by_subject.get(ref, ())]:
            affected.append((pair, own))
    return affected


def _agreed(pair: Pair, findings: list[Finding]) -> list[Finding]:
    """One run of recover repairs all that is wrong with a pair, so each finding gives the command for all of it."""
    commands = [finding.next for finding in findings if isinstance(finding.next, Command)]
    repairs = [each for each in commands if each.playbook == "recover"]
    command = recover(pair, **{consent: True for consent in _CONSENTS if any(each.sets(consent) for each in repairs)})
    is_beyond_repair = any(finding.code == "disk_missing" and not finding.next for finding in findings)
    is_abandoned = pair.claim is None and phase_of(pair.volume) != "Bound" and not is_terminating(pair.volume)
    if is_beyond_repair and is_abandoned and pair.volume_ref:
        # Nothing is left to save or to bind: the object only records a disk that has gone.
        return [replace(finding, next=_removal(pair.volume_ref.name)) for finding in findings]
    command = next((each for each in commands if each.playbook == "unstick"), command)
    return [replace(finding, next=command) if finding.next in repairs else finding for finding in findings]


def _chains(view: PartialView, pairs: list[Pair], findings: list[Finding], disks: Disks | None) -> list[Obj]:
    users = users_of(view, {pair.claim_ref for pair in pairs if pair.claim_ref})
    if disks is None:
        return chains_of(pairs, findings, users=users, hidden=view.hidden)
    states = disks.states(pair.volume for pair in pairs if pair.volume)
    checked = {name: state.ref for name, state in states.items() if state.ref and state.status != "unknown"}
    of_disk = disks.snapshots(checked.values())
    snapshots = {name: found for name, ref in checked.items() if isinstance(found := of_disk[ref], list)}
    if failures := [found for found in of_disk.values() if not isinstance(found, list)]:
        view.unseen.append(f"Could not see the snapshots of {len(failures)} of the disks. {failures[0]}")
    return chains_of(pairs, findings, users=users, disks=states, snapshots=snapshots, hidden=view.hidden)
