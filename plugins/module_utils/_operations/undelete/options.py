"""The options of pv_etcd_undelete."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..._options import SelectionOptions


@dataclass(frozen=True)
class UndeleteOptions:
    selection: SelectionOptions
    etcd_endpoint: Sequence[str] = ()
    etcd_ca_cert: str | None = None
    etcd_cert: str | None = None
    etcd_key: str | None = None
    etcd_prefix: str = "/registry"
