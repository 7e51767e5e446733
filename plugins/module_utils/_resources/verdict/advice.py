"""The next steps and phrases that several checks share."""

from __future__ import annotations

import shlex
from collections.abc import Iterable

from ..._cloud.errors import HandleError
from ..._cloud.handles import locate
from ..._command import Command
from ..._kube.objects import Obj, Ref, dig
from ..topology.zones import region_of, volume_zones
from ..volumes.pairs import Pair


def selecting(pair: Pair) -> dict[str, str]:
    """Return the variable that selects this pair and no other."""
    if pair.claim and pair.claim_ref and (pair.volume is None or dig(pair.claim, "spec", "volumeName")):
        return {"claims": pair.claim_ref.full_name}
    return {"volumes": pair.volume_ref.name if pair.volume_ref else ""}


def recover(pair: Pair, **variables: str | bool) -> Command:
    return Command("recover", **selecting(pair), **variables)


def kubectl(*words: str, namespace: str = "") -> str:
    if namespace:
        return shlex.join(["kubectl", "-n", namespace, *words])
    return shlex.join(["kubectl", *words])


def about(claims: Iterable[Ref], *, passing: bool = False) -> Obj:
    """Return a finding's data: the PVCs that it concerns, and whether it may clear by itself."""
    return {"claims": [claim.full_name for claim in claims], "passing": passing}


def sentence(words: str) -> str:
    """Return another component's message, ending in one full stop."""
    return f"{words.strip().rstrip('.')}."


def reachable_zones(volume: Obj, zones: Iterable[str]) -> list[str]:
    """Return those of these zones that `move` can copy the PV's disk to."""
    regions = {region_of(zone) for zone in volume_zones(volume)}
    if not is_cloud_disk(volume):
        return []
    return [zone for zone in zones if region_of(zone) in regions]


def is_cloud_disk(volume: Obj) -> bool:
    try:
        return locate(volume) is not None
    except HandleError:
        return False
