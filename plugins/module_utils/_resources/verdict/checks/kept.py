"""`pv_kept`: a PV that is reserved for a PVC which nothing has made, or which has taken another PV."""

from __future__ import annotations

from collections.abc import Iterator

from ...._command import Command, NextStep
from ...._engine.report import Finding
from ...._kube.kinds import NAMESPACE, PVC
from ...._kube.objects import Ref, is_terminating
from ...volumes.pairs import reserved_uid
from ..advice import recover
from ..facts import Facts


def kept_findings(facts: Facts) -> Iterator[Finding]:
    for pair, ref, volume in facts.volumes():
        claim = pair.claim_ref
        if claim is None or pair.claim or reserved_uid(volume) or is_terminating(volume) or PVC in facts.view.hidden:
            continue
        step: NextStep
        if facts.pair_of(claim):
            detail = "It is kept for a PVC that has another PV now, so its pods do not run on this data."
            detail += " recover with lifeboat_allow_replace=true puts it under that PVC instead of a new one."
            step = Command("move", volumes=ref.name, to_claim=f"{claim.full_name}-earlier")
        elif facts.view.get(Ref(NAMESPACE, "", claim.namespace)) is None:
            detail = "It is kept for a PVC whose namespace is gone, and nothing uses its data."
            step = f"Rebuild the application, or create the namespace and then: `{recover(pair)}`"
        else:
            detail = (
                "It is kept for a PVC that does not exist, and nothing uses its data. "
                "If the application makes its PVC under a new name, give this PV that name with lifeboat_to_claim."
            )
            step = recover(pair)
        yield Finding("pv_kept", "warning", ref, detail, step)
