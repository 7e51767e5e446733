"""What the container of the lab's database does when it starts, and what it keeps on its disks."""

import base64
import json
import uuid
from dataclasses import asdict, dataclass, replace

IMAGE = "lab.example/discerning-database"
# The write that a database holds until somebody writes to it.
INITIALISED = "initialised"


class NoSecret(Exception):
    """The container cannot be created."""


class Crash(Exception):
    """The container starts, and exits with this message. It never holds a password."""


@dataclass(frozen=True)
class Data:
    """What one disk holds. The disks of a pod are of one time if they differ only in `disk`."""

    database: str  # drawn when the empty disks are initialised
    write: str
    password: str
    disk: str
    disks: tuple  # all that the pod had at the time

    def text(self):
        return json.dumps(asdict(self))

    @classmethod
    def parse(cls, text):
        """The data in the text of a disk or snapshot; None if that is empty, gone or not a database's."""
        try:
            fields = json.loads(text)
            return cls(**fields | {"disks": tuple(fields["disks"])})
        except (ValueError, TypeError, KeyError):
            return None


def is_database(pod):
    return pod["spec"]["containers"][0]["image"].partition(":")[0] == IMAGE


def start(api, disks, pod, volumes):
    """Read the Secret and open the disks, initialising those that are new. `volumes` are the PVs, by PVC."""
    password = _password(api, pod)
    mounted = {}
    for volume in pod["spec"]["volumes"]:
        if "persistentVolumeClaim" in volume:
            mounted[volume["name"]] = volumes[volume["persistentVolumeClaim"]["claimName"]]
    texts = {disk: disks.read(pv) for disk, pv in mounted.items()}
    if cause := objection(texts, password):
        raise Crash(cause)
    if not all(texts.values()):
        fresh = Data(uuid.uuid4().hex[:8], INITIALISED, password, "", ())
        data = next(filter(None, map(Data.parse, texts.values())), fresh)
        for disk, pv in mounted.items():
            disks.write(pv, replace(data, disk=disk, disks=tuple(sorted(mounted))).text())


def objection(texts, password):
    """Why a pod would not start on disks with these texts, by the disk's name; empty if it would."""
    found = {}
    for disk, text in texts.items():
        data = Data.parse(text)
        if text is None:
            return f"disk {disk} is gone"
        if text and (not data or data.disk != disk):
            return f"disk {disk} holds something else"
        if data:
            found[disk] = data
    if not found:
        return ""
    first = next(iter(found.values()))
    if any(replace(data, disk=first.disk) != first for data in found.values()):
        held = "; ".join(f"{disk} holds {data.write!r} of database {data.database}" for disk, data in found.items())
        return f"the disks are not of one time: {held}"
    if lacking := [disk for disk in first.disks if disk not in found]:
        return f"the disks are not of one time: {first.disk} was written with {lacking[0]}, which is empty or absent"
    if first.password != password:
        return f"wrong password: {first.write!r} was written with another one"
    return ""


def _password(api, pod):
    source = pod["spec"]["containers"][0]["env"][0]["valueFrom"]["secretKeyRef"]
    secret = api.get("secret", source["name"], pod["metadata"]["namespace"])
    if not secret:
        raise NoSecret(f'secret "{source["name"]}" not found')
    if source["key"] not in secret.get("data", {}):
        raise NoSecret(f"couldn't find key {source['key']} in Secret {pod['metadata']['namespace']}/{source['name']}")
    return base64.b64decode(secret["data"][source["key"]]).decode()
