"""Advice on what is no incident yet: `delete_policy`, `deprecated_topology` and `in_tree_volume`."""

from __future__ import annotations

from collections.abc import Iterator

from ...._command import Command, NextStep
from ...._engine.report import Finding
from ...._text import listed
from ...topology.keys import deprecated_keys, in_tree_plugin
from ...topology.rename import renamed
from ...volumes.pairs import policy_of, volume_phase
from ...workloads.ephemeral import is_ephemeral
from ..advice import is_cloud_disk, recover, selecting
from ..facts import Facts


def latent_findings(facts: Facts) -> Iterator[Finding]:
    step: NextStep
    for pair, ref, volume in facts.volumes():
        if is_ephemeral(pair.claim):
            continue
        if policy_of(volume) != "Retain" and volume_phase(volume) in ("Bound", "Available"):
            detail = f"The policy is {policy_of(volume)}: deleting the claim destroys the data."
            yield Finding("delete_policy", "advice", ref, detail, Command("protect", **selecting(pair)))
        if (keys := deprecated_keys(volume)) and not (facts.nodes and renamed(volume, facts.nodes)):
            detail = f"It depends on {listed(keys)}, which an upgrade may take from the nodes."
            step = f"Keep those labels on the nodes. Once an upgrade has taken them: `{recover(pair)}`"
            yield Finding("deprecated_topology", "advice", ref, detail, step, {"keys": keys})
        if plugin := in_tree_plugin(volume):
            detail = f"It uses the in-tree plugin {plugin.name}, which the CSI driver {plugin.driver} replaces."
            # A Compute Engine handle gains its project, and so needs a new attachment.
            consent = {"allow_downtime": True} if plugin.source == "gcePersistentDisk" else {}
            step = f"Install {plugin.driver} before the upgrade that removes the plugin."
            if is_cloud_disk(volume):
                step = Command("move", **selecting(pair), to_csi=True, **consent)
            yield Finding("in_tree_volume", "advice", ref, detail, step, {"driver": plugin.driver})
