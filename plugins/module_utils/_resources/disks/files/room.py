"""Whether the nodes' file systems have room for the copies that are about to be made or put back."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ...._errors import LifeboatError
from ..providers import FolderWork
from .folders import STORE

# For an archive's headers, and so that a node is not filled to its last block.
_SPARE_SHARE, _SPARE_KIB = 0.05, 64 * 1024


def require_room(work: Sequence[FolderWork], measured: Sequence[Sequence[int]]) -> None:
    """Raise unless all of this fits at once. `measured` is what the script has reported of each folder."""
    # By node and device.
    needed: Counter[tuple[str, int]] = Counter()
    free, places = {}, {}
    for each, (used, device, free_there, store_device, free_in_store) in zip(work, measured, strict=True):
        node = each.folder.settings["node"]
        if each.copy:
            needed[node, device] += max(0, each.copy.settings["kib"] - used)
            free[node, device], places[node, device] = free_there, f"the folder {each.folder.ref}"
        if each.is_copied:
            needed[node, store_device] += used
            free[node, store_device], places[node, store_device] = free_in_store, STORE
    for key, kib in needed.items():
        wanted = int(kib * (1 + _SPARE_SHARE)) + _SPARE_KIB
        if kib and wanted > free[key]:
            raise LifeboatError(
                f"Node {key[0]} has no room: {places[key]} needs {wanted // 1024:,} MiB, and {free[key] // 1024:,} MiB "
                "are free. Make room there, or discard checkpoints that have copies."
            )
