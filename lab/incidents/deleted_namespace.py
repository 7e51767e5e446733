"""A database's namespace was deleted. Its pods take four minutes to stop, and then its disks and password go."""

from lab import applications
from lab.adversaries import delete_namespace
from lab.incidents import recover_command


def stage(lab, namespace):
    applications.install(lab, namespace, replicas=3, hold=240)
    delete_namespace(lab, namespace)
    return f"{recover_command(namespace)} -e lifeboat_recreate_namespace=true"
