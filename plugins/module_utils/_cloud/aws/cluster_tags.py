"""The tags that tie an EBS disk to a cluster: its driver's policy looks for them, and its installer deletes by them."""

from __future__ import annotations

from collections.abc import Mapping

from ..model import Destination

AUTO_MODE_DRIVER = "ebs.csi.eks.amazonaws.com"
AUTO_MODE_CLUSTER = "eks:eks-cluster-name"
OPTION = "the aws option's cluster_name"
_OWNER = "kubernetes.io/cluster/"
_NAMING = (AUTO_MODE_CLUSTER, "ebs.csi.aws.com/cluster-name", "KubernetesCluster")
_FLAGS = ("ebs.csi.aws.com/cluster", "ebs.csi.eks.amazonaws.com/cluster", "red-hat-managed")


def naming_a_cluster(tags: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in tags.items() if key in _NAMING or key.startswith(_OWNER)}


def for_attaching(tags: Mapping[str, str]) -> dict[str, str]:
    return {key: tags[key] for key in _FLAGS if key in tags} | naming_a_cluster(tags)


def cluster_in(tags: Mapping[str, str]) -> str:
    owners = (key.removeprefix(_OWNER) for key, value in tags.items() if key.startswith(_OWNER) and value == "owned")
    return next((tags[key] for key in _NAMING if tags.get(key)), next(owners, ""))


def without_owner(tags: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in tags.items() if not key.startswith(_OWNER) and key != "KubernetesCluster"}


def handed_over(tags: Mapping[str, str], driver: str, destination: Destination, given: str) -> dict[str, str] | None:
    """`tags` as the destination's driver needs them, or None if nothing tells that cluster's name."""
    sibling = for_attaching(destination.sibling_tags)
    if sibling and (not given or given == cluster_in(sibling)):
        return {key: value for key, value in tags.items() if key not in naming_a_cluster(tags)} | sibling
    name = given or destination.name
    if not name:
        return None
    moved = {key: name if key in _NAMING else value for key, value in tags.items() if not key.startswith(_OWNER)}
    if owners := [value for key, value in tags.items() if key.startswith(_OWNER)]:
        moved[_OWNER + name] = owners[0]
    if driver == AUTO_MODE_DRIVER:
        return moved | {AUTO_MODE_CLUSTER: name}
    return moved | {"ebs.csi.aws.com/cluster-name": name, "ebs.csi.aws.com/cluster": "true"}
