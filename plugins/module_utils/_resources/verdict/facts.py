"""What the checks may know. Each thing is read when a check first asks for it, and once."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial

from ..._kube.kinds import ATTACHMENT, CSI_DRIVER, CSI_NODE, EVENT, NAMESPACE, NODE, POD, PVC, STORAGE_CLASS, Kind
from ..._kube.objects import Obj, Ref, dig, is_terminating, name_of, namespace_of
from ..disks.disks import Disks
from ..topology.nodes import Nodes, trim_node
from ..volumes.attachments import STUCK_AFTER_SECONDS, volume_of
from ..volumes.pairs import Pair
from ..workloads.ephemeral import is_ephemeral
from ..workloads.users import claims_of_pod
from .demand import POD_MAKERS, Demand, demands_of
from .partial_view import PartialView
from .pods import Pod

_MOST_WORDS = 1000


@dataclass(frozen=True)
class Scope:
    """What is judged. In `namespaces`, or `everywhere`, that includes PVCs which pods name and which do not exist."""

    pairs: list[Pair]
    namespaces: frozenset[str] = frozenset()
    everywhere: bool = False


class Facts:
    """None always means "could not be seen", and the view has then noted it."""

    def __init__(self, view: PartialView, scope: Scope, version: str, disks: Disks | None = None) -> None:
        self.view, self.scope, self.pairs, self.disks = view, scope, scope.pairs, disks
        self._version = version
        self._claim_refs = {pair.claim_ref for pair in scope.pairs if pair.claim_ref}
        self._namespaces = None if scope.everywhere else {ref.namespace for ref in self._claim_refs} | scope.namespaces
        self._events: dict[str, dict[str, list[Obj]]] = {}
        # The PVCs and PVs whose trouble the checks before this one have named.
        self.explained: set[Ref] = set()

    def covers(self, claim: Ref) -> bool:
        return self.scope.everywhere or claim in self._claim_refs or claim.namespace in self.scope.namespaces

    def is_overdue(self, since: float) -> bool:
        """Whether something has taken longer than a new node, a new disk or an attach may."""
        return self.view.now() - since > STUCK_AFTER_SECONDS

    def volumes(self) -> Iterator[tuple[Pair, Ref, Obj]]:
        """Yield each PV that exists, once."""
        for pair in self.pairs:
            if pair.volume and pair.volume_ref and not pair.contested:
                yield pair, pair.volume_ref, pair.volume

    def claims(self) -> Iterator[tuple[Pair, Ref, Obj]]:
        """Yield each PVC that exists, once."""
        for pair in {pair.claim_ref: pair for pair in self.pairs if pair.claim}.values():
            if pair.claim and pair.claim_ref:
                yield pair, pair.claim_ref, pair.claim

    def pair_of(self, claim: Ref) -> Pair | None:
        """Return the pair of any PVC that exists, in the scope or not."""
        return self._pair_by_claim.get(claim)

    @cached_property
    def _pair_by_claim(self) -> dict[Ref | None, Pair]:
        return {pair.claim_ref: pair for pair in self.view.pairs if pair.claim}

    @cached_property
    def pods(self) -> list[Pod] | None:
        def keep(pod: Obj) -> Obj | None:
            return {"pod": Pod.of(pod)} if any(map(self.covers, claims_of_pod(pod))) else None

        found = self.view.attempt("the pods, so nor whether they run", partial(self._list, POD, keep))
        return None if found is None else [each["pod"] for each in found]

    def pods_naming(self, claim: Ref | None) -> list[Pod]:
        return self._pods_by_claim.get(claim, []) if claim else []

    def pods_of(self, pair: Pair) -> list[Pod]:
        """Return the pods of the pair's PVC. Those of a PVC that has another PV now are not this PV's."""
        return self.pods_naming(pair.claim_ref) if pair.claim else []

    @cached_property
    def _pods_by_claim(self) -> dict[Ref, list[Pod]]:
        index = defaultdict(list)
        for pod in self.pods or ():
            for claim in pod.claims:
                index[claim].append(pod)
        return index

    @cached_property
    def damaged_by_workload(self) -> dict[tuple[str, str], set[Ref]]:
        """By namespace and workload, the PVCs of its pods that are Terminating, or whose PVs are."""
        index = defaultdict(set)
        for pod in self.pods or ():
            for claim in pod.claims:
                pair = self.pair_of(claim)
                if pair and any(map(is_terminating, (pair.claim, pair.volume))) and not is_ephemeral(pair.claim):
                    index[claim.namespace, pod.workload].add(claim)
        return dict(index)

    @cached_property
    def demands(self) -> list[Demand]:
        def keep(kind: Kind, workload: Obj) -> Obj | None:
            demands = [demand for demand in demands_of(kind, workload) if self.covers(demand.claim)]
            return {"demands": demands} if demands else None

        with ThreadPoolExecutor(self.view.concurrency) as pool:
            reads = {kind: pool.submit(self._list, kind, partial(keep, kind)) for kind in POD_MAKERS}
        found = (self.view.attempt(f"the {kind.plural}", read.result) or () for kind, read in reads.items())
        return [demand for workloads in found for workload in workloads for demand in workload["demands"]]

    @cached_property
    def unmet_demands(self) -> list[Demand]:
        """The PVCs on which a workload has fewer pods than it wants."""
        if self.pods is None:
            return []
        have = Counter((pod.workload, claim) for pod in self.pods if not pod.is_terminating for claim in pod.claims)
        return [
            demand
            for demand in self.demands
            if have[f"{demand.workload.kind.name} {demand.workload.name}", demand.claim] < demand.pods
        ]

    @cached_property
    def nodes(self) -> Nodes | None:
        nodes = self.view.trimmed(NODE, "the nodes, so nor affinity conflicts and stuck attachments", trim_node)
        if nodes is None:
            return None
        csi_nodes = self.view.trimmed(CSI_NODE, "which CSI drivers the nodes run", lambda obj: obj)
        minor = re.match(r"v1\.(\d+)", self._version)
        return Nodes(nodes, csi_nodes, int(minor[1]) if minor else None)

    @cached_property
    def attachments(self) -> dict[str, list[Obj]] | None:
        """The VolumeAttachments, by the PV's name.

        They are read after the pods, so a pod that is seen to run has had its attachment.
        """
        names = {pair.volume_ref.name for pair in self.pairs if pair.volume_ref and not pair.contested}
        _ = self.pods
        found = self.view.trimmed(
            ATTACHMENT, "the attachments", lambda obj: obj if self.scope.everywhere or volume_of(obj) in names else None
        )
        index = defaultdict(list)
        for attachment in found or ():
            index[volume_of(attachment)].append(attachment)
        return None if found is None else dict(index)

    def attachments_of(self, volume: Ref) -> list[Obj]:
        return (self.attachments or {}).get(volume.name, [])

    @cached_property
    def storage_classes(self) -> dict[str, Obj] | None:
        return self._by_name(STORAGE_CLASS, "the StorageClasses")

    @cached_property
    def csi_drivers(self) -> dict[str, Obj] | None:
        return self._by_name(CSI_DRIVER, "the CSIDrivers")

    @cached_property
    def dying_namespaces(self) -> frozenset[str]:
        what = "which namespaces are being deleted"
        dying = self.view.trimmed(NAMESPACE, what, lambda namespace: namespace if is_terminating(namespace) else None)
        return frozenset(map(name_of, dying or ()))

    def said_of(self, ref: Ref, reasons: Collection[str]) -> str:
        """Return the message of the object's latest event with one of these reasons; empty if there is none."""
        if ref.namespace not in self._events:
            self._events[ref.namespace] = self._read_events(ref.namespace)
        events = [event for event in self._events[ref.namespace].get(ref.uid, ()) if event["reason"] in reasons]
        return str(max(events, key=lambda event: event["time"])["message"]) if events else ""

    def _read_events(self, namespace: str) -> dict[str, list[Obj]]:
        def keep(event: Obj) -> Obj | None:
            if event.get("type") != "Warning" and dig(event, "involvedObject", "kind") != PVC.name:
                return None
            time = dig(event, "series", "lastObservedTime") or event.get("lastTimestamp") or event.get("eventTime")
            return {
                "uid": dig(event, "involvedObject", "uid"),
                "reason": event.get("reason"),
                "message": (event.get("message") or "")[:_MOST_WORDS],
                "time": time or event["metadata"]["creationTimestamp"],
            }

        index = defaultdict(list)
        read = partial(self.view.within, EVENT, [namespace], keep)
        for event in self.view.attempt("the events, so nor what drivers and admission say", read) or ():
            index[event["uid"]].append(event)
        return index

    def _by_name(self, kind: Kind, what: str) -> dict[str, Obj] | None:
        found = self.view.trimmed(kind, what, lambda obj: obj)
        return None if found is None else {name_of(obj): obj for obj in found}

    def _list(self, kind: Kind, keep: Callable[[Obj], Obj | None]) -> list[Obj]:
        if (wanted := self._namespaces) is None:
            return self.view.client.list(kind, keep=keep)
        return self.view.within(kind, wanted, lambda obj: keep(obj) if namespace_of(obj) in wanted else None)
