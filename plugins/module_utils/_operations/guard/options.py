"""The options of k8s_deletion_guard."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class GuardOptions:
    namespaces: Sequence[str] = ()
    crds: Sequence[str] = ()
    all: bool = False
    state: str = "present"
    warn_only: bool = False
