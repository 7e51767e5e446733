"""`handle_malformed`: a PV names its cloud disk in a way that the driver does not accept."""

from __future__ import annotations

from collections.abc import Iterator

from ...._cloud.errors import HandleError, MalformedHandle
from ...._cloud.handles import locate
from ...._command import Command, NextStep
from ...._engine.report import Finding
from ...topology.csi import project_of
from ..advice import selecting
from ..facts import Facts


def handle_findings(facts: Facts) -> Iterator[Finding]:
    for pair, ref, volume in facts.volumes():
        try:
            locate(volume)
        except MalformedHandle as error:
            step: NextStep = (
                "Look the disk's full ID up in the cloud. Put the PV on Retain, delete it, create it again with that "
                "ID, and run recover."
            )
            if error.guess and facts.nodes and project_of(facts.nodes):
                step = Command("move", **selecting(pair), to_csi=True, allow_downtime=True)
            is_needed = any(pod.waits for pod in facts.pods_of(pair))
            detail = f"Its driver cannot attach it: {str(error).partition(': ')[2]}"
            yield Finding("handle_malformed", "error" if is_needed else "warning", ref, detail, step)
        except HandleError:
            continue  # Valid for its driver, though not for a snapshot.
