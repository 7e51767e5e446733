"""`disk_condemned` and `key_condemned`: data that is about to go, whatever its own PV's policy says."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ...._command import Command
from ...._engine.report import Finding
from ...._kube.objects import name_of
from ...._text import listed
from ...cascade.collateral import secrets_named_by
from ...volumes.pairs import policy_of
from ...volumes.sharing import erasers_of
from ..advice import kubectl
from ..facts import Facts


def collateral_findings(facts: Facts) -> Iterator[Finding]:
    own = {ref: volume for _, ref, volume in facts.volumes()}
    for pair, victims in erasers_of(own.values(), facts.view.pairs):
        if pair.volume and pair.volume_ref and pair.is_at_risk:
            detail = (
                f"It or its PVC is being deleted. Its policy {policy_of(pair.volume)} then destroys its disk, which is "
                f"also that of {listed(victims)}."
            )
            command = Command("protect", volumes=pair.volume_ref.name)
            yield Finding("disk_condemned", "critical", pair.volume_ref, detail, command)
    needed_by = defaultdict(list)
    for volume in own.values():
        for secret in set(secrets_named_by(volume)):
            needed_by[secret].append(name_of(volume))
    for secret, volumes in needed_by.items():
        if secret.namespace in facts.dying_namespaces:
            detail = (
                f"It goes with its namespace, and the PV {listed(volumes)} names it. If it is that disk's key, the "
                "data cannot be read without it, and Retain does not help."
            )
            save = kubectl("get", "secret", secret.name, "-o", "yaml", namespace=secret.namespace)
            yield Finding("key_condemned", "critical", secret, detail, f"Save it now, if it is still there: `{save}`")
