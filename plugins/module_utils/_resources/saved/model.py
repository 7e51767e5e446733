"""What is saved of a namespace."""

from __future__ import annotations

from base64 import b64encode
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from ..._command import Command
from ..._kube.objects import Obj, Ref

# On what holds saved objects: the namespace that they are from.
SAVED_FROM = "lifeboat.k8s/saved-from"
# On an object that was created from a saved one: the uid that it had.
RECREATED_FROM = "lifeboat.k8s/recreated-from"

# ahead: by protect. deletion: from a Terminating namespace. teardown: by that, or by a rebuild that changes a Secret.
Occasion: TypeAlias = Literal["ahead", "deletion", "teardown"]


@dataclass(frozen=True)
class Saved:
    """`ref` has the object's uid. `manifest` keeps its owners and field managers, which are put back separately."""

    ref: Ref
    manifest: Obj = field(repr=False)
    # The uid of its namespace, which tells one life of a namespace from the next.
    home: str
    occasion: Occasion
    saved_at: str
    # The teardown's selection, and whether its manifests had the object.
    selection: str = ""
    was_listed: bool = False

    @property
    def key(self) -> tuple[str, str]:
        """The same in every version of its type."""
        return self.ref.kind.resource, self.ref.name

    def to_json(self) -> Obj:
        return {
            "ref": self.ref.to_json(),
            "manifest": self.manifest,
            "home": self.home,
            "occasion": self.occasion,
            "saved_at": self.saved_at,
            "selection": self.selection,
            "was_listed": self.was_listed,
        }

    @classmethod
    def from_json(cls, data: Obj) -> Saved:
        return cls(
            Ref.from_json(data["ref"]),
            data["manifest"],
            data["home"],
            data["occasion"],
            data["saved_at"],
            data["selection"],
            data["was_listed"],
        )

    def stands_for(self, newer: Saved) -> bool:
        """Whether saving `newer` in its place would add nothing."""
        same_purpose = (self.occasion, self.selection) == (newer.occasion, newer.selection)
        is_same = self.ref.uid == newer.ref.uid and content_of(self.manifest) == content_of(newer.manifest)
        return is_same and (same_purpose or newer.occasion == "ahead")


def way_back(namespace: str) -> Command:
    return Command("recover", namespaces=namespace, recreate_namespace=True)


def discarding(namespace: str) -> Command:
    return Command("rollback", state="discarded", namespaces=namespace)


def values_of(secret: Obj) -> Obj:
    """As the server stores them. What is of the wrong shape is left for it to reject."""
    data, plain = (each if isinstance(each := secret.get(key), dict) else {} for key in ("data", "stringData"))
    stored = {key: "".join(str(value or "").split()) for key, value in data.items()}
    return stored | {key: b64encode(str(text or "").encode()).decode() for key, text in plain.items()}


def content_of(manifest: Obj) -> Obj:
    """Without the field managers, which change with each write."""
    metadata = {key: value for key, value in manifest["metadata"].items() if key != "managedFields"}
    return {**manifest, "metadata": metadata}
