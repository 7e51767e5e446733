"""Who wrote a field, by the object's managedFields."""

from __future__ import annotations

from collections.abc import Iterable

from .._kube.client import FIELD_MANAGER
from .._kube.objects import Obj, dig
from .fields import Field, read


def writer_of(obj: Obj, fields: Iterable[Field]) -> str:
    """Name who has set these fields to other values than ours.

    A removal leaves no trace, so in that case it is the last writer.
    """
    entries = dig(obj, "metadata", "managedFields") or []
    others = [each for each in entries if each.get("manager") != FIELD_MANAGER and each.get("subresource") != "status"]
    others.sort(key=lambda each: each.get("time") or "", reverse=True)
    paths = [[f"f:{key}" for key in item.path] for item in fields if read(obj, item.path) != item.after]
    for each in others:
        if any(dig(each, "fieldsV1", *path) is not None for path in paths):
            return f"the field manager {each.get('manager')}"
    return (
        f"a writer that left no trace (the last to leave one was {others[0].get('manager')})" if others else "someone"
    )
