"""A change to a custom resource that protects its data for a while: a pause until its identity is back, or a mark
that keeps its deletion from erasing anything. It is noted on the resource, so that any later run can end it."""

from __future__ import annotations

import copy
import json
from dataclasses import dataclass

from ..._engine.fields import Field, read, write
from ..._kube.objects import Obj, annotations_of, condition_of, dig
from ..assigned import Ask
from .description import ManagerType
from .patches import fields_of

INTERIM = "lifeboat.k8s/interim"
_CONDITIONS = "conditions."


@dataclass(frozen=True)
class Interim:
    fields: list[Field]
    # By its dotted path, each value that the status is to get before the fields are put back.
    identity: Obj

    @staticmethod
    def on(obj: Obj | None) -> Interim | None:
        try:
            noted = json.loads(annotations_of(obj)[INTERIM])
            fields = [Field(tuple(path), before, after) for path, before, after in noted["fields"]]
            return Interim(fields, dict(noted["identity"]))
        except (KeyError, TypeError, ValueError):
            return None

    @property
    def text(self) -> str:
        fields = [[each.path, each.before, each.after] for each in self.fields]
        return json.dumps({"fields": fields, "identity": self.identity}, sort_keys=True)

    def begin(self, obj: Obj) -> None:
        for each in self.fields:
            write(obj, each.path, each.after)
        obj["metadata"].setdefault("annotations", {})[INTERIM] = self.text

    def end(self, obj: Obj) -> None:
        for each in self.fields:
            if read(obj, each.path) == each.after:
                write(obj, each.path, each.before)
        annotations_of(obj).pop(INTERIM, None)

    def kept_in(self, manifest: Obj) -> Obj:
        """Return the manifest without the values by which applying it would end the change too early."""
        wanted = copy.deepcopy(manifest)
        for each in self.fields:
            if read(wanted, each.path) is not None:
                write(wanted, each.path, each.after)
        return wanted


def identity_of(known: ManagerType, resource: Obj) -> Obj:
    """Return those parts of the resource's identity that its status has, by their dotted paths."""
    values = {path: _status_value(resource, path) for path in known.identity}
    return {path: value for path, value in values.items() if value is not None}


def asks_for_identity(known: ManagerType, manifest: Obj, identity: Obj) -> list[Ask]:
    """Return what a resource is created with, so that its operator leaves it alone until it has this identity."""
    if not identity or Interim.on(manifest):
        return []
    interim = Interim(list(fields_of(manifest, known.pause_of(manifest))), identity)
    asks = [Ask(tuple(map(str, each.path)), each.after) for each in interim.fields]
    return [*asks, Ask(("metadata", "annotations", INTERIM), interim.text)]


def differing(resource: Obj, identity: Obj) -> list[str]:
    """Return the paths at which the resource's status has another value than the identity."""
    return [path for path, value in identity.items() if _status_value(resource, path) not in (None, value)]


def write_identity(resource: Obj, identity: Obj) -> None:
    status = resource["status"] = resource.get("status") or {}
    for path, value in identity.items():
        if path.startswith(_CONDITIONS):
            others = [each for each in status.get("conditions") or () if each["type"] != value["type"]]
            status["conditions"] = [*others, value]
        else:
            write(resource, ("status", *path.split(".")), value)


def _status_value(resource: Obj, path: str) -> object:
    if path.startswith(_CONDITIONS):
        condition = condition_of(resource, path.removeprefix(_CONDITIONS))
        # The generations of the new resource start again.
        return condition and {key: value for key, value in condition.items() if key != "observedGeneration"}
    return dig(resource, "status", *path.split("."))
