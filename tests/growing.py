"""What the tests of grow have in common."""

from in_process import call

GIB = 2**30


def grow(lab, size, kubeconfig=None, **options):
    return call("pvc_grow", kubeconfig or lab.kubeconfig, size=size, **{"timeout": 120} | options)


def expanding(lab, kind="csi"):
    return lab.storage_class(kind, extra={"allowVolumeExpansion": True})


def database(lab, space, replicas=2, **options):
    return lab.statefulset(space, "db", replicas=replicas, storage_class=expanding(lab), **options)


def template_sizes(lab, space):
    templates = lab.api.get("statefulset", "db", space)["spec"]["volumeClaimTemplates"]
    return [each["spec"]["resources"]["requests"]["storage"] for each in templates]


def assert_grown(lab, claims, gib):
    """The same PVCs, on their own data, and both the disks and their file systems have the size."""
    for claim in claims:
        pvc = lab.api.get("pvc", claim.name, claim.namespace)
        assert (pvc["metadata"]["uid"], pvc["metadata"].get("deletionTimestamp")) == (claim.uid, None)
        assert pvc["status"]["capacity"]["storage"] == f"{gib}Gi"
        assert (lab.disks.size(claim.pv), lab.content(claim.namespace, claim.name)) == (gib * GIB, claim.content)
