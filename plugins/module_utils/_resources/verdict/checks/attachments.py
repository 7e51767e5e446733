"""`attachment_stuck`: a VolumeAttachment that fails, hangs, or has lost its node."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ...._command import NextStep
from ...._engine.report import Finding, Severity
from ...._kube.kinds import ATTACHMENT
from ...._kube.objects import Obj, Ref, dig, is_terminating
from ...volumes.attachments import node_of, stuck_attachments, volume_of
from ...volumes.pairs import Pair
from ..advice import kubectl, recover, sentence
from ..facts import Facts

# The gRPC codes with which a driver says that another try will not help.
_FINAL = re.compile(r"code = (NotFound|InvalidArgument|PermissionDenied|Unauthenticated|ResourceExhausted)")


def attachment_findings(facts: Facts) -> Iterator[Finding]:
    if facts.nodes is None:
        return
    pairs = {pair.volume_ref.name: pair for pair in facts.pairs if pair.volume_ref and not pair.contested}
    attachments = [each for group in (facts.attachments or {}).values() for each in group]
    node_names = [{"metadata": {"name": name}} for name in facts.nodes.names]
    stuck = {id(each.attachment): each for each in stuck_attachments(attachments, node_names, facts.view.now())}
    for attachment in attachments:
        pair, node = pairs.get(volume_of(attachment)), node_of(attachment)
        error = dig(attachment, "status", "attachError", "message") or ""
        if id(attachment) not in stuck and not error:
            continue
        wanted = not is_terminating(attachment) and any(pod.node == node for pod in facts.pods_of(pair)) if pair else 0
        severity: Severity = "error"
        if found := stuck.get(id(attachment)):
            cause = found.cause
        elif wanted and pair and facts.explained.isdisjoint(pair.subjects):
            cause = f"It fails to attach to {node}: {error}"
            severity = "error" if _FINAL.search(error) else "warning"
        else:
            continue
        is_gone = bool(found and found.node_is_gone)
        data = {"volume": volume_of(attachment), "node": node, "node_is_gone": is_gone, "passing": not is_gone}
        step = _step(attachment, pair, is_wanted=bool(wanted) and not is_gone)
        detail = f"An attachment is stuck. {sentence(cause)}"
        yield Finding("attachment_stuck", severity, Ref.of(ATTACHMENT, attachment), detail, step, data)


def _step(attachment: Obj, pair: Pair | None, *, is_wanted: bool) -> NextStep:
    node = node_of(attachment)
    if pair is None:
        removal = kubectl("patch", "volumeattachment", attachment["metadata"]["name"], "--type=merge", "-p")
        return (
            f"Its PV is gone, so detach the disk from {node} at its provider. Then delete the attachment, and: "
            f"""`{removal} '{{"metadata":{{"finalizers":null}}}}'`"""
        )
    if not is_wanted or pair.volume is None or is_terminating(pair.volume):
        return recover(pair)
    if "ResourceExhausted" in (dig(attachment, "status", "attachError", "message") or ""):
        return f"Node {node} can attach no more disks. Cordon it and delete the pod, so that it goes to another node."
    return (
        "Mend what the driver names, at the storage provider or in the driver's own rights. "
        "The attacher then tries again by itself."
    )
