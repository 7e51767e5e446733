"""A volume that never attached was deleted. Its attachment keeps it Terminating."""

from lab.incidents import _deletions as deletions


def stage(lab, namespace):
    volume, _ = deletions.failed_attachment(lab, f"{namespace}-never-attached")
    return deletions.unstick_command(volumes=volume["metadata"]["name"])
