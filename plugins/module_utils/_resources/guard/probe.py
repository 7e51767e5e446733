"""Ask the API server, by a dry run, what the guard would do about a person's deletion."""

from __future__ import annotations

import shlex

from ..._kube.client import Client
from ..._kube.errors import Forbidden, Invalid, NotFound
from ..._kube.guard_pass import ALLOW_DELETE
from ..._kube.kinds import PV
from ..._kube.objects import Obj, Ref
from .policy import DENY, WARN, Mode, is_from_guard
from .rules import PROBE_ANNOTATION, PROBE_ANSWER, PROBE_NAME


def answer_to_delete(client: Client, ref: Ref) -> Mode | None:
    """The mode that refuses or warns, or None. Not through Client.delete, which carries the repairs' pass."""
    warnings: list[str] = []
    path, options = ref.kind.path(ref.namespace, ref.name), {"dryRun": ["All"]}
    try:
        client.transport.request("DELETE", path, options, query={"dryRun": "All"}, warnings=warnings)
    except (Forbidden, Invalid, NotFound) as error:
        if is_from_guard(str(error)):
            return DENY
        if error.status == 403 and " cannot delete resource " in str(error):
            raise  # RBAC answered before the guard was asked.
    return WARN if any(map(is_from_guard, warnings)) else None


def is_seen(client: Client, volume: Obj) -> bool:
    """Whether the guard's binding for keys sees this very version of a PV."""
    metadata = {"name": PROBE_NAME, "annotations": {PROBE_ANNOTATION: volume["metadata"]["resourceVersion"]}}
    source = {"driver": "probe.lifeboat.k8s", "volumeHandle": "none"}
    spec = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "csi": source}
    probe = {"apiVersion": PV.api_version, "kind": PV.name, "metadata": metadata, "spec": spec}
    warnings: list[str] = []
    try:
        client.transport.request("POST", PV.path(), probe, query={"dryRun": "All"}, warnings=warnings)
    except (Forbidden, Invalid) as error:
        if " cannot create resource " in str(error):
            raise
        warnings.append(str(error))
    return any(PROBE_ANSWER in each for each in warnings)


def exempt_command(ref: Ref) -> str:
    return _annotate(ref, "--overwrite", f"{ALLOW_DELETE}=true")


def unexempt_command(ref: Ref) -> str:
    return _annotate(ref, f"{ALLOW_DELETE}-")


def _annotate(ref: Ref, *words: str) -> str:
    place = ["-n", ref.namespace] if ref.namespace else []
    return shlex.join(["kubectl", "annotate", *place, ref.kind.name.lower(), ref.name, *words])
