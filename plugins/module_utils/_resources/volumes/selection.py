"""From the selection options to the volumes and claims that they mean."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from ..._engine.journal import JournalContents
from ..._engine.observation import Observation
from ..._errors import BadInput
from ..._kube.errors import Forbidden
from ..._kube.kinds import NAMESPACE, PV, PVC
from ..._kube.objects import Obj, Ref, annotations_of, dig, is_terminating, labels_of, name_of
from ..._kube.selectors import Selector
from ..._options import SelectionOptions
from ..._text import did_you_mean, split_list
from ..cascade.risk import pairs_at_stake
from ..workloads.ephemeral import is_ephemeral
from ..workloads.templates import WORKLOAD_KINDS, claims_among, is_made_by, kind_called, named_claims
from .copies import DISK_FROM, Copy, RebindEntry, copies_in
from .pairs import Pair, reserved_for, volume_name_of

MOST_NAMES = 10_000


@dataclass(frozen=True)
class Selection:
    namespaces: frozenset[str] = frozenset()
    claims: frozenset[Ref] = frozenset()
    volumes: frozenset[Ref] = frozenset()
    workloads: frozenset[Ref] = frozenset()
    selector: Selector | None = None
    everything: bool = False

    @classmethod
    def from_options(cls, options: SelectionOptions, *, required: bool = True) -> Selection:
        """Without `required`, no selection means everything."""
        names = {
            "namespaces": split_list(options.namespaces),
            "claims": split_list(options.claims),
            "volumes": split_list(options.volumes),
            "workloads": split_list(options.workloads),
        }
        if (count := sum(map(len, names.values()))) > MOST_NAMES:
            raise BadInput(f"The selection has {count} names; the limit is {MOST_NAMES}. Use namespaces or a selector.")
        selector = Selector.parse(options.selector)
        if required and not (any(names.values()) or selector.requirements or options.all):
            raise BadInput(
                "Nothing is selected. Set lifeboat_namespaces, lifeboat_claims, lifeboat_volumes, lifeboat_workloads "
                "or lifeboat_selector, or lifeboat_all=true for the whole cluster."
            )
        return cls(
            frozenset(names["namespaces"]),
            frozenset(parse_claim(text, "lifeboat_claims") for text in names["claims"]),
            frozenset(_parse_volume(text) for text in names["volumes"]),
            frozenset(_parse_workload(text) for text in names["workloads"]),
            selector if selector.requirements else None,
            options.all or not any(names.values()),
        )


@dataclass(frozen=True)
class Selected:
    """A selection, resolved against the cluster."""

    selection: Selection
    # Claims that the user named, directly or through a workload.
    named_claims: frozenset[Ref]
    pairs: list[Pair]
    # Every pair of the cluster, selected or not.
    all_pairs: list[Pair]
    # By volume: the objects as this run saw them, before the claim went.
    last_seen: Mapping[Ref | None, Copy] = field(default_factory=dict)

    def names(self, *refs: Ref | None) -> bool:
        """Whether the user asked for one of these by name, rather than with a namespace or a label."""
        return any(ref in self.named_claims or ref in self.selection.volumes for ref in refs)

    def names_pair(self, pair: Pair) -> bool:
        """A claim that has a volume does not also name the Released ones that it had before."""
        is_leftover = pair.claim is None and pair.claim_ref in self._live_claims
        return self.names(pair.volume_ref) if is_leftover else self.names(*pair.subjects)

    def with_claims_gone_since(self, earlier: Iterable[Pair]) -> Selected:
        """A volume at risk stays selected when its claim goes, or is given another volume.

        It then counts as named, unless its claim has been deleted since, or it was Released and has gone: either may
        have been meant.
        """
        present = {pair.volume_ref: pair for pair in self.all_pairs}
        freed, last_seen, to_bring_back = {}, {}, set()
        for was in earlier:
            now = present.get(was.volume_ref, Pair(was.volume_ref, was.claim_ref))
            if was.volume and was.claim and now.claim is None and was.is_marked:
                freed[was.volume_ref], last_seen[was.volume_ref] = now, Copy(was.volume, was.claim)
                is_wanted = is_terminating(was.claim) or was.claim_ref in self._live_claims
                if is_wanted and (now.volume or not was.is_released):
                    to_bring_back.add(Ref.of(PV, was.volume))
        kept = [pair for pair in self.pairs if pair.claim or pair.volume_ref not in freed]
        selection = replace(self.selection, volumes=self.selection.volumes | to_bring_back)
        return replace(self, selection=selection, pairs=[*kept, *freed.values()], last_seen=last_seen)

    @cached_property
    def _live_claims(self) -> set[Ref | None]:
        return {pair.claim_ref for pair in self.all_pairs if pair.claim}

    def includes(self, refs: Iterable[Ref], objects: Iterable[Obj | None]) -> bool:
        refs, selection = tuple(refs), self.selection
        chosen = selection.everything or self.names(*refs) or any(r.namespace in selection.namespaces for r in refs)
        selector = selection.selector
        return chosen and (selector is None or any(obj and selector.matches(labels_of(obj)) for obj in objects))


def select(seen: Observation, selection: Selection, *, may_be_gone: bool = False, ephemeral: bool = False) -> Selected:
    """Raises BadInput for a name that is neither in the cluster nor in the journal.

    A named claim or volume that is only in the journal gives a pair without objects. With `may_be_gone`, so does a
    claim that is nowhere. An ephemeral PVC belongs to its pod, so it takes its name or `ephemeral` to select it.
    """
    everything = pairs_at_stake(seen, *_readable(seen, selection))
    known = {ref for pair in everything for ref in pair.subjects}
    claims = selection.claims | _claims_of_workloads(seen, selection.workloads, known, everything)
    selected = Selected(selection, claims, [], everything)
    eligible = (pair for pair in everything if ephemeral or not is_ephemeral(pair.claim) or selected.names_pair(pair))
    selected.pairs.extend(pair for pair in eligible if selected.includes(pair.subjects, (pair.volume, pair.claim)))
    if missing := (selection.claims | selection.volumes) - known:
        selected.pairs.extend(_from_journal(seen, missing, known, may_be_gone))
    for namespace in sorted(selection.namespaces - {ref.namespace for ref in known}):
        _require_namespace(seen, namespace, may_be_gone)
    return selected


def _readable(seen: Observation, selection: Selection) -> tuple[list[Obj], list[Obj]]:
    """The cluster's PVs and PVCs. For an account that may not list them all, those around the selection."""
    try:
        return seen.list(PV), seen.list(PVC)
    except Forbidden:
        if selection.everything:
            raise
    named = [volume for volume in map(seen.get, selection.volumes) if volume]
    owners = filter(None, (*selection.claims, *selection.workloads, *map(reserved_for, named)))
    namespaces = {*selection.namespaces, *(ref.namespace for ref in owners)}
    claims = [claim for namespace in sorted(namespaces) for claim in seen.client.list(PVC, namespace)]
    try:
        volumes = [v for v in seen.list(PV) if dig(v, "spec", "claimRef", "namespace") in (None, *namespaces)]
    except Forbidden:
        bound = (Ref(PV, "", name) for name in map(volume_name_of, claims) if name)
        volumes = [*named, *filter(None, map(seen.get, bound))]
    return volumes, claims


def require_some(selected: Selected) -> None:
    """Success with nothing selected would read as "all is well"."""
    whole_cluster = selected.selection.everything and selected.selection.selector is None
    if not selected.pairs and not whole_cluster:
        raise BadInput("The selection matches no claim and no volume. `kubectl get pvc,pv -A` lists what there is.")


def left_in_journal(selected: Selected, journal: JournalContents) -> list[Copy]:
    """The newest copy of each selected volume that is gone, and that neither a name nor a repair brings back."""
    known = {pair.volume_ref for pair in (*selected.all_pairs, *selected.pairs)}
    known.update(Ref(PV, "", name) for p in selected.all_pairs if (name := annotations_of(p.volume).get(DISK_FROM)))
    known.update(ref for entry in journal.entries(RebindEntry.TYPE, "open") for ref in entry.subjects)
    newest = {copy.volume_ref: copy for copy in reversed(copies_in(journal))}
    return [
        copy
        for ref, copy in newest.items()
        if ref not in known and selected.includes(filter(None, (ref, copy.claim_ref)), (copy.volume, copy.claim))
    ]


def parse_claim(text: str, variable: str) -> Ref:
    parts = [part.strip() for part in text.split("/")]
    if len(parts) != 2 or not all(parts):
        raise BadInput(f"{variable} has {text!r}. Write a claim as namespace/name.")
    return Ref(PVC, parts[0], parts[1])


def _parse_volume(text: str) -> Ref:
    # As `kubectl get pv -o name` prints it.
    return Ref(PV, "", text.removeprefix("persistentvolume/").removeprefix("pv/"))


def _parse_workload(text: str) -> Ref:
    parts = [part.strip() for part in text.split("/")]
    kind = kind_called(parts[1]) if len(parts) == 3 and all(parts) else None
    if kind is None:
        kinds = ", ".join(kind.name for kind in WORKLOAD_KINDS)
        raise BadInput(f"lifeboat_workloads has {text!r}. Write namespace/kind/name, where kind is one of {kinds}.")
    return Ref(kind, parts[0], parts[2])


def _claims_of_workloads(
    seen: Observation, workloads: frozenset[Ref], known: set[Ref], pairs: list[Pair]
) -> frozenset[Ref]:
    claims: set[Ref] = set()
    live = {pair.claim_ref: pair.claim for pair in pairs if pair.claim} if workloads else {}
    for ref in sorted(workloads, key=str):
        workload = seen.find(ref)
        if workload is None:
            # A bare pod is absent while a repair has it stopped.
            stopped = [e for op in seen.unfinished.operations for e in op.entries if e.subjects[0] == ref]
            if not stopped:
                near = did_you_mean(ref.name, map(name_of, seen.list(ref.kind, ref.namespace)))
                raise BadInput(f"There is no {ref}.{near}")
            claims.update(subject for entry in stopped for subject in entry.subjects if subject.kind == PVC)
            continue
        names = {claim.name for claim in known if claim.namespace == ref.namespace}
        for name in claims_among(names, ref.kind, workload):
            claim = live.get(Ref(PVC, ref.namespace, name))
            if claim is None or name in named_claims(ref.kind, workload) or is_made_by(claim, workload):
                claims.add(Ref(PVC, ref.namespace, name))
    return frozenset(claims)


def _from_journal(seen: Observation, missing: frozenset[Ref], known: set[Ref], may_be_gone: bool) -> list[Pair]:
    copies = copies_in(seen.history)
    pairs = []
    for ref in sorted(missing, key=str):
        copy = next((copy for copy in copies if ref in (copy.volume_ref, copy.claim_ref)), None)
        if copy:
            pairs.append(Pair(copy.volume_ref, copy.claim_ref))
        elif may_be_gone and ref.kind == PVC:
            pairs.append(Pair(None, ref))
        else:
            near = did_you_mean(ref.full_name, (other.full_name for other in known if other.kind == ref.kind))
            raise BadInput(f"There is no {ref}, in the cluster or in the journal.{near}")
    return list({pair.subjects: pair for pair in pairs}.values())


def _require_namespace(seen: Observation, namespace: str, may_be_gone: bool) -> None:
    if may_be_gone or seen.get(Ref(NAMESPACE, "", namespace)):
        return
    if not any(copy.claim_ref and copy.claim_ref.namespace == namespace for copy in copies_in(seen.history)):
        near = did_you_mean(namespace, map(name_of, seen.list(NAMESPACE)))
        raise BadInput(f"There is no namespace {namespace}, in the cluster or in the journal.{near}")
