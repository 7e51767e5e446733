"""The workflow of pv_etcd_undelete."""

from __future__ import annotations

from functools import cache, partial

from ..._engine.phases import Phases, Work
from ..._engine.run import Run
from ..._etcd.endpoint import parse_endpoints
from ..._etcd.gateway import Gateway
from ..._etcd.store import KUBE_SYSTEM, Store
from ..._etcd.value import require_protobuf
from ..._kube.kinds import PV
from ..._procedures.volumes.conclude import conclude
from ..._procedures.volumes.leave_safe import leave_safe
from ..._procedures.volumes.retain import retain_at_risk
from ..._resources.volumes.missing import refuse_missing
from ..._resources.volumes.selection import Selection, require_some, select
from ..._text import split_list
from .options import UndeleteOptions
from .planner import plan_undelete


def undelete(run: Run, options: UndeleteOptions) -> Phases[None]:
    selection = Selection.from_options(options.selection)
    first = run.observe()
    selected = select(first, selection)
    require_some(selected)
    at_risk = yield from retain_at_risk(run, selected.pairs)
    store = cache(partial(_open_store, run, options))
    yield Work(lambda seen: plan_undelete(seen, select(seen, selection), selected.pairs, store))
    yield from leave_safe(run, at_risk)
    # Also what needed no write, so that a second run does not pass where the first has failed.
    present = {ref for pair in selected.pairs if pair.claim and pair.volume for ref in pair.subjects}
    refuse_missing(run, first, selected)
    yield from conclude(run, present | run.results.targets("done"))


def _open_store(run: Run, options: UndeleteOptions) -> Store:
    require_protobuf()
    files = (options.etcd_ca_cert, options.etcd_cert, options.etcd_key)
    endpoints = parse_endpoints(split_list(options.etcd_endpoint), *files)
    store = Store(Gateway.first_reachable(endpoints), options.etcd_prefix)
    # A list's resourceVersion is the revision that the API server's etcd has reached.
    latest = run.client.transport.request("GET", PV.path(), query={"limit": "1"})["metadata"]["resourceVersion"]
    store.confirm_cluster(run.client.transport.request("GET", KUBE_SYSTEM.kind.path("", KUBE_SYSTEM.name)), int(latest))
    return store
