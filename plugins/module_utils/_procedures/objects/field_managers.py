"""Give up the fields that a write has made ours, with which the user's next server-side apply would conflict."""

from __future__ import annotations

from collections.abc import Iterable

from ..._kube.client import FIELD_MANAGER
from ..._kube.objects import Obj, managed_fields_of

# With no manager at all, the server gives every field to a new one, `before-first-apply`.
_NOTHING: Obj = {"f:metadata": {"f:annotations": {"f:lifeboat.k8s/no-field": {}}}}


def give_back_fields(obj: Obj, former: Iterable[Obj] = ()) -> None:
    """Take our entries out of the object's managedFields, and put back the `former` ones from before our write.

    A manager that has written since keeps the entry that it has now. An object with no entry of ours is left alone.
    """
    present = managed_fields_of(obj)
    ours = [entry for entry in present if is_ours(entry)]
    if not ours:
        return
    entries = {_writer(entry): entry for entry in present if not is_ours(entry)}
    has_former_manager = False
    for entry in former:
        if is_ours(entry) or entry.get("subresource") == "status":
            continue
        has_former_manager = True
        current = entries.get(_writer(entry))
        # A manager whose field we have changed loses that field, and keeps its time.
        if current is None or current.get("time") == entry.get("time"):
            entries[_writer(entry)] = entry
    wanted = list(entries.values())
    if not has_former_manager:
        placeholder = {key: value for key, value in ours[0].items() if key != "subresource"}
        wanted.append(placeholder | {"operation": "Update", "fieldsV1": _NOTHING})
    # The server has its own order, and another one would be a write that changes nothing.
    if len(wanted) != len(present) or any(entry not in present for entry in wanted):
        obj["metadata"]["managedFields"] = wanted


def is_ours(entry: Obj) -> bool:
    return bool(entry.get("manager") == FIELD_MANAGER)


def _writer(entry: Obj) -> tuple[object, ...]:
    """Return what tells one entry from another. The server keeps a manager's updates apart by API version."""
    version = entry.get("apiVersion") if entry.get("operation") == "Update" else None
    return entry.get("manager"), entry.get("operation"), entry.get("subresource"), version
