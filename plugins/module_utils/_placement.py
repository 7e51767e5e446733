"""The label keys that name a zone or a region, and a volume's node affinity. Clouds and the scheduler share them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
BETA_REGION = "failure-domain.beta.kubernetes.io/region"
ZONE_SEPARATOR = "__"

DRIVER_ZONE_KEY = {
    "ebs.csi.aws.com": "topology.ebs.csi.aws.com/zone",
    "ebs.csi.eks.amazonaws.com": "topology.ebs.csi.eks.amazonaws.com/zone",
    "pd.csi.storage.gke.io": "topology.gke.io/zone",
    "disk.csi.azure.com": "topology.disk.csi.azure.com/zone",
    "cinder.csi.openstack.org": "topology.cinder.csi.openstack.org/zone",
}
# The deprecated keys come first because Kubernetes' own translation of in-tree volumes prefers them.
ZONE_KEYS = (BETA_ZONE, ZONE, *DRIVER_ZONE_KEY.values())
REGION_KEYS = (BETA_REGION, REGION, "topology.ebs.csi.aws.com/region")


def terms_of(pv: Mapping[str, Any]) -> list[dict[str, Any]] | None:
    """The affinity's alternatives. None allows every node, whereas an empty list allows none."""
    required = ((pv.get("spec") or {}).get("nodeAffinity") or {}).get("required")
    return None if required is None else required.get("nodeSelectorTerms") or []


def expressions_in(terms: list[dict[str, Any]] | None) -> Iterator[dict[str, Any]]:
    for term in terms or ():
        yield from term.get("matchExpressions") or ()
