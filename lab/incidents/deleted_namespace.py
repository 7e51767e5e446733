"""A database's namespace was deleted. Its pods take five minutes to stop, and then its disks are erased."""

from lab.adversaries import delete_namespace
from lab.incidents import recover_command


def stage(lab, namespace):
    lab.statefulset(namespace, "db", hold=300)
    delete_namespace(lab, namespace)
    return recover_command(namespace)
