"""Which VolumeSnapshotClass serves a driver, and which VolumeGroupSnapshotClass."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from ...._cloud.errors import NotTogether
from ...._errors import BadInput
from ...._kube.errors import Forbidden, NotFound
from ...._kube.kinds import Kind
from ...._kube.objects import Obj, annotations_of, name_of
from ...._kube.view import View
from ...._text import did_you_mean, listed
from .objects import API, SNAPSHOT_CLASS

_DEFAULT = "snapshot.storage.kubernetes.io/is-default-class"
_DEFAULT_FOR_GROUPS = "groupsnapshot.storage.kubernetes.io/is-default-class"


@dataclass(frozen=True)
class GroupKinds:
    """The types of group snapshots, in the version that the cluster prefers."""

    snapshot: Kind
    content: Kind
    group_class: Kind


class SnapshotClasses:
    def __init__(self, seen: View | None, named: str) -> None:
        """`seen` is None in a run that has no cluster."""
        self._seen, self.named = seen, named

    @property
    def is_served(self) -> bool:
        return self._found is not None

    @property
    def denial(self) -> str:
        """Why the classes are unknown; empty if they are known."""
        return f"The VolumeSnapshotClasses could not be read. {self._found}" if isinstance(self._found, str) else ""

    @cached_property
    def named_driver(self) -> str:
        """The driver of lifeboat_snapshot_class; empty if none is named."""
        if not self.named:
            return ""
        if driver := next((each["driver"] for each in self._classes if name_of(each) == self.named), ""):
            return str(driver)
        names = sorted(map(name_of, self._classes))
        known = did_you_mean(self.named, names) or f" It has {listed(names) or 'none'}."
        cause = self.denial or f"The cluster has no such VolumeSnapshotClass.{known}"
        raise BadInput(f"lifeboat_snapshot_class is {self.named[:80]!r}. {cause}")

    def choose(self, driver: str) -> str:
        """The named one, else the driver's default, else its only one. Empty if that gives none."""
        if driver == self.named_driver:
            return self.named
        return _default_or_only([each for each in self._classes if each["driver"] == driver], _DEFAULT)

    @cached_property
    def group_kinds(self) -> GroupKinds | None:
        """None if the cluster does not serve them. The alpha version tied members to their group in another way."""
        kind = self._seen and self._seen.kind_in("groupsnapshot.storage.k8s.io", "VolumeGroupSnapshot")
        if not kind or "alpha" in kind.api_version:
            return None
        content = Kind(kind.api_version, "VolumeGroupSnapshotContent", "volumegroupsnapshotcontents", False)
        group_class = Kind(kind.api_version, "VolumeGroupSnapshotClass", "volumegroupsnapshotclasses", False)
        return GroupKinds(kind, content, group_class)

    def choose_for_group(self, driver: str) -> str:
        """Return the driver's default VolumeGroupSnapshotClass, else its only one. Raises NotTogether or Forbidden."""
        if not (self._seen and self.group_kinds):
            raise NotTogether("The cluster has no VolumeGroupSnapshot API.")
        own = [each for each in self._seen.list(self.group_kinds.group_class) if each["driver"] == driver]
        if driver == self.named_driver:
            # A class may say where snapshots are kept, so none that the user did not name takes its place.
            if self.named not in map(name_of, own):
                raise NotTogether(f"No VolumeGroupSnapshotClass is called {self.named}, as lifeboat_snapshot_class is.")
            return self.named
        if chosen := _default_or_only(own, _DEFAULT_FOR_GROUPS):
            return chosen
        raise NotTogether(f"The driver {driver} has no {'single default ' if own else ''}VolumeGroupSnapshotClass.")

    def has_any(self, driver: str) -> bool:
        return any(each["driver"] == driver for each in self._classes)

    def why_none(self, driver: str) -> str:
        if not self.is_served:
            return "The cluster has no VolumeSnapshot API: install the snapshot controller and its CRDs."
        if choices := sorted(name_of(each) for each in self._classes if each["driver"] == driver):
            return (
                f"The driver {driver} has no single default VolumeSnapshotClass. "
                f"Set lifeboat_snapshot_class to one of: {listed(choices, most=20)}."
            )
        return self.denial or f"The driver {driver} has no VolumeSnapshotClass: create one, if it can take snapshots."

    @property
    def _classes(self) -> list[Obj]:
        return self._found if isinstance(self._found, list) else []

    @cached_property
    def _found(self) -> list[Obj] | str | None:
        try:
            is_served = self._seen is not None and self._seen.kind(API, SNAPSHOT_CLASS.name)
            return self._seen.list(SNAPSHOT_CLASS) if self._seen and is_served else None
        except NotFound:
            return None  # Discovery lags behind a CRD's deletion.
        except Forbidden as error:
            return str(error)


def _default_or_only(classes: list[Obj], mark: str) -> str:
    best = [each for each in classes if annotations_of(each).get(mark) == "true"] or classes
    return name_of(best[0]) if len(best) == 1 else ""
