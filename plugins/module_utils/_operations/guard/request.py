"""What the user asks of the guard."""

from __future__ import annotations

from dataclasses import dataclass

from ..._errors import BadInput
from ..._kube.kinds import CRD, NAMESPACE, PVC
from ..._kube.objects import Ref, name_of, namespace_of
from ..._kube.view import View
from ..._resources.guard.policy import DENY, WARN, Mode, names_in, namespace_ref
from ..._text import did_you_mean, split_list
from .options import GuardOptions

# A CEL expression holds 100,000 characters, and each name takes four more than its length.
MOST_NAMES = {NAMESPACE: 1000, CRD: 300}
_KUBECTL_PREFIXES = {NAMESPACE: ("namespace", "ns"), CRD: ("customresourcedefinition.apiextensions.k8s.io", "crd")}


@dataclass(frozen=True)
class GuardRequest:
    named: frozenset[Ref]
    everything: bool
    # None lifts the guard.
    mode: Mode | None

    @classmethod
    def from_options(cls, options: GuardOptions) -> GuardRequest:
        named = set()
        for kind, given in ((NAMESPACE, options.namespaces), (CRD, options.crds)):
            for text in split_list(given):
                prefix, _, name = text.partition("/")
                named.add(Ref(kind, "", name if prefix in _KUBECTL_PREFIXES[kind] and name else text))
        if not named and not options.all:
            raise BadInput("Nothing is selected. Set lifeboat_namespaces or lifeboat_crds, or lifeboat_all=true.")
        mode = None if options.state == "absent" else WARN if options.warn_only else DENY
        if mode:
            require_room(frozenset(named))
        return cls(frozenset(named), options.all, mode)

    def targets(self, view: View) -> frozenset[Ref]:
        """Return what to guard, or raise for a name that is unknown.

        A name that is neither in the cluster nor in the guard is a typing error, which would guard nothing.
        """
        listed = names_in(view.get(DENY.policy)) | names_in(view.get(WARN.policy))
        for ref in sorted(self.named - listed, key=str):
            if view.get(ref) is None:
                known = map(name_of, view.list(NAMESPACE)) if ref.kind == NAMESPACE else ()
                near = did_you_mean(ref.name, [*known, *(each.name for each in listed if each.kind == ref.kind)])
                raise BadInput(f"There is no {ref}, in the cluster or in the guard.{near}")
        if not self.everything:
            return self.named
        if self.mode is None:
            return self.named | listed
        found = self.named | {namespace_ref(namespace_of(claim)) for claim in view.list(PVC)}
        if not found:
            raise BadInput("No namespace has a PVC yet. Name the ones to guard in lifeboat_namespaces.")
        return found


def require_room(names: frozenset[Ref]) -> None:
    for kind, most in MOST_NAMES.items():
        if (count := sum(ref.kind == kind for ref in names)) > most:
            raise BadInput(f"The guard would hold {count} {kind.plural}; the limit is {most}.")
