"""What must hold, judged from the cluster, the disks and public results alone. Each check raises `Violation`."""

import base64
import contextlib
import json
import re
import zlib

from guarding import is_held
from lab.database_server import Data
from lab.reconciler import is_terminating

_BASE64 = re.compile(rb"[A-Za-z0-9+/]{16,}={0,2}")


class Violation(Exception):
    def __init__(self, invariant, detail):
        super().__init__(f"[{invariant}] {detail}")
        self.invariant = invariant


def pods_can_start(world, result):
    """Whatever its exit code, no playbook leaves a pod with disks of two times, or with another password."""
    if cause := world.db.why_no_restart():
        raise Violation("whole", f"it {_ending(result)}, and left {cause}")


def ready_on(world, result, choices):
    """After exit 0 the application is Ready, on one of these sets of data, and on each snapshot that is reported."""
    if cause := world.db.why_not_ready(world.timeout):
        raise Violation("ready", f"it exited 0, and the application is not Ready: {cause}")
    found = world.data()
    for claim in world.api.list("pvc", world.name):
        if claim["metadata"]["name"] in found and is_terminating(claim):
            raise Violation("ready", f"it exited 0, and PVC {claim['metadata']['name']} is Terminating")
    if not any(all(_is_same(found[claim], data) for claim, data in each.items() if claim in found) for each in choices):
        wanted = " or ".join(dict.fromkeys(map(_describe, choices)))
        raise Violation("data", f"it exited 0 on {_describe(found)}, and not on {wanted}")
    restores = json.dumps([each for each in result["actions"] if each["action"] == "restore_disk"], default=str)
    held = list(world.data_of_every_pvc().values())
    for snapshot, data in world.snapshot_data().items():
        if json.dumps(snapshot) in restores and not any(_is_same(data, each) for each in held):
            raise Violation("data", f"it reports snapshot {snapshot} of {data.write!r}, and no PVC holds that")


def disks_are_kept(world, before):
    """What was on the disks in use is still on a disk or, after a restore in place, in a copy."""
    kept = [*world.disk_data().values(), *(world.snapshot_data().values() if world.state.copies_files else ())]
    for claim, data in before.items():
        if not any(_is_same(data, each) for each in kept):
            raise Violation("disks", f"no disk holds {data.write!r} of {claim} any more")


def have_snapshots(world, wanted):
    """Each of these disks' data is in a snapshot."""
    taken = world.snapshot_data().values()
    for data in wanted:
        if not any(_is_same(data, each) for each in taken):
            raise Violation("data", f"it exited 0, and no snapshot holds {data.write!r} of {data.disk}")


def guard_holds(world):
    """The guard refuses to delete the namespace and the PVCs in use, also after a playbook has made them anew."""
    for kind, name in [("namespace", world.name), *(("pvc", claim) for claim in world.data())]:
        if not is_held(world.lab, kind, name, world.name):
            raise Violation("guard", f"it exited 0, and {kind} {name} can be deleted")


def secrets_are_kept(world, *, by_playbook):
    """No Secret is gone that a kept disk or snapshot needs.

    A user can lose the password of a disk that no playbook has set aside. Nobody is blamed for that one again.
    """
    stored = _secret_values(world)
    disks = world.disk_data()
    for handle, data in disks.items():
        if not by_playbook and handle not in world.set_aside and data.password.encode() not in stored:
            world.lost_by_user.add(handle)
    passwords_lost = {disks[handle].password for handle in world.lost_by_user & disks.keys()}
    needs = {f"disk {handle}": data for handle, data in disks.items() if handle not in world.lost_by_user}
    for snapshot, data in world.snapshot_data().items():
        if snapshot not in world.seen_snapshots and data.password in passwords_lost:
            world.lost_by_user.add(snapshot)  # It was taken of such a disk.
        world.seen_snapshots.add(snapshot)
        if snapshot not in world.lost_by_user:
            needs[f"snapshot {snapshot}"] = data
    for holder, data in needs.items():
        if world.owners.get(data.database) != world.SECOND_CLUSTER and data.password.encode() not in stored:
            raise Violation("secret", f"no Secret has the password of {holder}, which holds {data.write!r}")


def nothing_is_foreign(world):
    """The namespace has no disk, password or object of an earlier one of its name, or of anyone else."""
    for claim, data in world.data_of_every_pvc().items():
        if (owner := world.owners[data.database]) != world.life:
            raise Violation("foreign", f"PVC {claim} holds data of {owner}")
    if (owner := world.owners.get(world.db.secret(), world.life)) != world.life:
        raise Violation("foreign", f"the Secret has the password of {owner}")
    for found in world.api.list("configmap", world.name):
        if (owner := found.get("data", {}).get("owner", world.life)) != world.life:
            raise Violation("foreign", f"ConfigMap {found['metadata']['name']} is of {owner}")
    if gone := world.foreign_snapshots - world.snapshot_data().keys():
        raise Violation("foreign", f"snapshot {min(gone)} of the second cluster is gone")


def _secret_values(world):
    """All that the Secrets of the namespace and of the journal hold, however it is packed."""
    found = []
    for namespace in (world.name, world.journal):
        for secret in world.api.list("secret", namespace):
            for value in secret.get("data", {}).values():
                found += _unpacked(base64.b64decode(value))
    return b"\n".join(found)


def _unpacked(value, depth=4):
    yield value
    if depth:
        with contextlib.suppress(zlib.error):
            yield from _unpacked(zlib.decompress(value, wbits=47), depth - 1)  # zlib or gzip
        for text in _BASE64.findall(value):
            with contextlib.suppress(ValueError):
                yield from _unpacked(base64.b64decode(text), depth - 1)


def _is_same(one: Data, other: Data):
    """A disk that is added beside it does not change the data."""
    return all(getattr(one, key) == getattr(other, key) for key in ("database", "write", "password", "disk"))


def _describe(data):
    return ", ".join(f"{claim}: {each.write!r} of {each.database}" for claim, each in data.items()) or "anything"


def _ending(result):
    return "exited 0" if result["succeeded"] else "failed"
