"""A table of claims, their volumes and what is on their disks."""

from lab.reconciler import is_terminating

_HEADINGS = ("CLAIM", "STATUS", "VOLUME", "STATUS", "POLICY", "ON THE DISK")


def state_of(resource):
    return "Terminating" if is_terminating(resource) else resource["status"]["phase"]


def table(rows):
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def storage_table(lab, namespace=None):
    volumes = {pv["metadata"]["name"]: pv for pv in lab.api.list("pv")}
    rows = [_HEADINGS]
    for claim in lab.api.list("pvc", namespace):
        pv = volumes.pop(claim["spec"].get("volumeName"), None)
        name = f"{claim['metadata']['namespace']}/{claim['metadata']['name']}"
        rows.append((name, state_of(claim), *_volume_cells(lab, pv)))
    if namespace is None:
        rows += [("-", "-", *_volume_cells(lab, pv)) for pv in volumes.values()]
    return table(rows)


def _volume_cells(lab, pv):
    if pv is None:
        return ("-",) * 4
    content = lab.disks.read(pv)
    on_disk = "(the disk is gone)" if content is None else content or "(empty)"
    return pv["metadata"]["name"], state_of(pv), pv["spec"]["persistentVolumeReclaimPolicy"], on_disk
