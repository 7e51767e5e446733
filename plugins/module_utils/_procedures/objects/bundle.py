"""What the user selected: the manifests' objects, each with its resource type, and the named namespaces and CRDs."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from ..._engine.run import Run
from ..._errors import BadInput
from ..._kube.errors import ServerError
from ..._kube.kinds import API_SERVICE, CRD, NAMESPACE, PVC, STATEFUL_SET, Kind
from ..._kube.objects import Obj, Ref, dig, name_of, namespace_of
from ..._kube.view import View
from ..._manifests.documents import Document
from ..._manifests.helm import release_owning
from ..._manifests.limits import MOST_OBJECTS
from ..._manifests.sources import load, locate
from ..._options import BundleOptions
from ..._resources.checkpoints.choice import Wish
from ..._resources.checkpoints.model import Checkpoint
from ..._resources.workloads.templates import WORKLOAD_KINDS, is_made_by, named_claims, ordinal_of
from ..._text import is_namespace_name, split_list
from .object_set import Member, ObjectSet, api_version_served_by
from .releases import Releases, release_names

# Stands for a whole selection, in the journal, the lease and the report.
MANIFESTS = Kind("lifeboat.k8s/v1", "Manifests", "manifests", False)


@dataclass
class Bundle(ObjectSet):
    """The object set of manifest files and Helm releases."""

    named_namespaces: tuple[str, ...] = ()
    # Helm releases, as namespace/name.
    releases: tuple[str, ...] = ()
    # Each of those by the namespace/name in the marks of its objects.
    release_targets: dict[str, str] = field(default_factory=dict)
    # The checkpoints that their histories were read from.
    checkpoints: tuple[Checkpoint, ...] = ()
    # What a teardown leaves because of a refusal, listed or not.
    spared: frozenset[Ref] = frozenset()

    @classmethod
    def from_options(
        cls, run: Run, options: BundleOptions, wish: Wish | None = None, *, force: bool, deleting: bool = False
    ) -> Bundle:
        """Read the selection. For `deleting`, it has what Helm would uninstall, and else what it has installed."""
        namespaces, crds = split_list(options.namespaces), split_list(options.crds)
        for name in namespaces:
            if not is_namespace_name(name):
                raise BadInput(f"lifeboat_namespaces has {name!r}, which cannot be the name of a namespace.")
        paths = locate(options.manifests)
        # So that finishing the operation from the journal, in another folder, reads the same files.
        run.journal.operation.arguments["manifests"] = [str(path) for path in paths]
        documents, seen = load(paths), run.observe()
        releases = release_names(options.helm_releases)
        helm = Releases(run, seen, wish or Wish(), force=force)
        for release in releases:
            documents += helm.documents(release)
        homes = namespaces or [run.client.transport.connection.namespace or "default"]
        bundle = cls(named_crds=tuple(crds), named_namespaces=tuple(namespaces), releases=tuple(releases))
        bundle.checkpoints, bundle.release_targets = tuple(helm.checkpoints), helm.targets
        items = list(_items(_authored(documents), seen, homes))
        bundle._add(item for item in items if not item.is_made_once)
        for ref in (Ref(NAMESPACE, "", name) for name in namespaces):
            manifest = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": ref.name}}
            bundle.items.setdefault(ref, Member(ref, manifest, "lifeboat_namespaces"))
        for item in bundle._left_by(helm.later, seen) if deleting else items:
            bundle.items.setdefault(item.ref, item)
        return bundle

    def release_of(self, obj: Obj | None) -> str:
        """Return the one of its Helm releases whose marks the object has, or nothing."""
        return self.release_targets.get(release_owning(obj), "")

    def _left_by(self, failed: Sequence[Document], seen: View) -> Iterator[Member]:
        """Yield the objects that a failed upgrade has created. One that was another's may be why it has failed."""
        for document in failed:
            kind = seen.kind(document.manifest["apiVersion"], document.manifest["kind"])
            item = _placed(document, kind, ()) if kind else None
            if item and item.ref not in self.items and self.release_of(seen.get(item.ref)):
                yield replace(item, is_made_once=True)

    def without(self, spared: set[Ref]) -> Bundle:
        """A part of the selection, which the journal and the lease know by the name of the whole."""
        part = replace(
            self,
            items={ref: item for ref, item in self.items.items() if ref not in spared},
            named_namespaces=tuple(name for name in self.named_namespaces if Ref(NAMESPACE, "", name) not in spared),
            named_crds=tuple(name for name in self.named_crds if Ref(CRD, "", name) not in spared),
            spared=self.spared | spared,
        )
        part.ref = self.ref
        return part

    @cached_property
    def namespaces(self) -> set[str]:
        """Those that go and come as a whole."""
        return {item.ref.name for item in self.of_kind(NAMESPACE)}

    @cached_property
    def ref(self) -> Ref:
        """Taken from the objects that matter, so that it stays the same when a generated ConfigMap is renamed."""
        # A teardown and a rebuild have different ones of the others, and must know each other.
        common = [item for item in self.items.values() if not item.is_made_once]
        main = [item for item in common if item.ref.kind in (NAMESPACE, PVC, *WORKLOAD_KINDS)] or common
        crds = {*self.named_crds, *(item.ref.name for item in common if item.ref.kind == CRD)}
        lines = sorted([*(str(item.ref) for item in main), *crds])
        return Ref(MANIFESTS, "", hashlib.sha256("\n".join(lines).encode()).hexdigest()[:10])

    @cached_property
    def _stateful_sets(self) -> list[Member]:
        return self.of_kind(STATEFUL_SET)

    def claim_manifest(self, claim: Ref) -> Obj | None:
        """Return the PVC's manifest, or a StatefulSet's template for it. None if it is not the manifests'."""
        if claim in self.items:
            return self.items[claim].manifest
        for item in self._stateful_sets:
            if item.ref.namespace == claim.namespace and (ordinal := ordinal_of(claim.name, item.manifest)) is not None:
                for template in item.manifest["spec"]["volumeClaimTemplates"]:
                    if claim.name == f"{name_of(template)}-{item.ref.name}-{ordinal}":
                        return dict(template)
        return None

    def claim_spec(self, claim: Ref) -> Obj | None:
        """What the manifests ask of a claim, by themselves or through a StatefulSet. None if it is not theirs."""
        manifest = self.claim_manifest(claim)
        return None if manifest is None else dict(manifest.get("spec") or {})

    def has_claim(self, ref: Ref, claim: Obj | None) -> bool:
        """Whether the manifests list it or have it made. Of a PVC that is gone, only the name can tell."""
        if ref in self.items:
            return True
        claim = claim or {"metadata": {"name": ref.name}}
        nearby = (item.manifest for item in self._stateful_sets if item.ref.namespace == ref.namespace)
        return any(is_made_by(claim, each) for each in nearby)

    def may_use(self, claim: Ref) -> bool:
        """Tell whether the manifests have or name this PVC, or have a resource whose operator may make it."""
        if self.claim_spec(claim) is not None or any(ref.kind.is_custom for ref in self.items):
            return True
        return any(claim.name in named_claims(item.ref.kind, item.manifest) for item in self.of_kind(*WORKLOAD_KINDS))

    def expected_claims(self) -> list[Ref]:
        """The listed claims, and those that the StatefulSets' replicas will make."""
        claims = [item.ref for item in self.of_kind(PVC)]
        for item in self._stateful_sets:
            spec = item.manifest["spec"]
            first, count = dig(spec, "ordinals", "start") or 0, spec.get("replicas")
            for ordinal in range(first, first + min(1 if count is None else count, MOST_OBJECTS)):
                names = (f"{name_of(t)}-{item.ref.name}-{ordinal}" for t in spec.get("volumeClaimTemplates") or [])
                claims += [Ref(PVC, item.ref.namespace, name) for name in names]
        return list(dict.fromkeys(claims))

    def _add(self, items: Iterable[Member]) -> None:
        known: dict[tuple[str, str], Member] = {}
        for item in items:
            first = known.setdefault((item.ref.kind.resource, item.ref.full_name), item)
            if first.manifest != item.manifest:
                raise BadInput(f"{item.ref} is defined twice, differently: in {first.origin} and in {item.origin}.")
            self.items[first.ref] = first


def _authored(documents: Sequence[Document]) -> list[Document]:
    """Without what an export holds only because Kubernetes made it, and will make it again."""
    uids = {document.uid for document in documents} - {""}

    def is_generated(document: Document) -> bool:
        kind, name = document.manifest["kind"], name_of(document.manifest)
        if (kind, name) == ("Service", "kubernetes"):
            return namespace_of(document.manifest) == "default"
        return (kind, name) == ("ConfigMap", "kube-root-ca.crt") or (document.maker in uids and kind != PVC.name)

    return [document for document in documents if not is_generated(document)]


def _items(documents: Sequence[Document], seen: View, homes: Sequence[str]) -> Iterator[Member]:
    manifests = [document.manifest for document in documents]
    defined = {(kind.api_version, kind.name): kind for crd in _typed(manifests, CRD) for kind in kinds_defined_by(crd)}
    aggregated = set(map(api_version_served_by, _typed(manifests, API_SERVICE)))
    for document in documents:
        api_version, name = document.manifest["apiVersion"], document.manifest["kind"]
        try:
            kind = defined.get((api_version, name)) or seen.kind(api_version, name)
        except ServerError:
            if api_version not in aggregated:
                raise
            kind = None
        if kind:
            yield _placed(document, kind, homes)
        elif api_version in aggregated:
            guess = Kind(api_version, name, f"{name.lower()}s", bool(namespace_of(document.manifest)))
            yield replace(_placed(document, guess, homes), unserved=True)
        else:
            raise BadInput(
                f"{document.origin}: the kind {name} of {api_version} is unknown to the cluster, and no CRD in the "
                "manifests defines it. Check its spelling and version (`kubectl api-resources`), or add its CRD."
            )


def _typed(manifests: Sequence[Obj], kind: Kind) -> list[Obj]:
    return [found for found in manifests if (found["apiVersion"], found["kind"]) == (kind.api_version, kind.name)]


def kinds_defined_by(crd: Obj) -> list[Kind]:
    """One for each served version, the stored one first, since that needs no conversion."""
    spec = crd["spec"]
    versions = sorted((v for v in spec["versions"] if v.get("served")), key=lambda version: not version.get("storage"))
    names, namespaced = spec["names"], spec["scope"] == "Namespaced"
    return [Kind(f"{spec['group']}/{v['name']}", names["kind"], names["plural"], namespaced) for v in versions]


def _placed(document: Document, kind: Kind, homes: Sequence[str]) -> Member:
    metadata = {key: value for key, value in document.manifest["metadata"].items() if key != "namespace"}
    if kind.namespaced:
        if not namespace_of(document.manifest) and len(homes) > 1:
            raise BadInput(
                f"{document.origin}: {kind.name} {metadata['name']} has no namespace, and lifeboat_namespaces names "
                "several. Give it one, or name only one."
            )
        metadata["namespace"] = namespace_of(document.manifest) or homes[0]
    manifest = {**document.manifest, "metadata": metadata}
    marks: Obj = {"release": document.release, "is_made_once": document.is_made_once}
    return Member(Ref.of(kind, manifest), manifest, document.origin, **marks)
