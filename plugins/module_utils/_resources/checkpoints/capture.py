"""Read a namespace's objects, in a race with the controller that deletes them."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from ..._errors import LifeboatError
from ..._kube.client import Client
from ..._kube.discovery import Discovery
from ..._kube.errors import Forbidden, NotFound, ServerError
from ..._kube.kinds import NAMESPACE, POD, PVC, SECRET, Kind
from ..._kube.objects import (
    Obj,
    Ref,
    controller_of,
    dig,
    is_terminating,
    labels_of,
    name_of,
    namespace_of,
)
from ..._kube.tokens import without_token
from ..volumes.operator_claims import claims_kept_open_by
from ..workloads.secrets import proves_its_secrets
from ..workloads.templates import named_claims
from .format import MOST_BYTES_OF_ONE, to_text
from .manifests import DERIVED_TYPES, is_derived, why_not_again
from .model import SECRETS, Saved

MOST_OBJECTS = 5000
MOST_BYTES = 32 * 2**20
GONE = "it had been deleted already"


class TooMuch(LifeboatError):
    """The namespace holds more than is saved."""


class Capture:
    """`missing` gives the cause for each object, or type of objects, that is not among the rest."""

    def __init__(self, client: Client, namespace: Obj) -> None:
        self.ref, self.time = Ref.of(NAMESPACE, namespace), client.now()
        self._client, self._is_going = client, is_terminating(namespace)
        self.secrets: list[Saved] = []
        self.objects = [Saved(NAMESPACE, namespace)]
        self.missing: dict[str, str] = {}
        # Those among them that are left out on purpose, since they must not be created again.
        self.left_out: set[str] = set()
        # The types that were read whole, so that what is not among them does not exist.
        self.complete: set[str] = set()
        self.too_much = ""
        # The names of the PVCs on which a pod is Ready with the Secrets as they are.
        self.in_service: set[str] = set()
        # Those that have any pod which is meant to last.
        self.in_use: set[str] = set()
        self._secret_by_name: dict[str, Obj] = {}
        self._present: set[str] = set()
        self._needed: set[str] = set()
        self._count = self._size = 0
        self._lock = threading.Lock()
        # What `read_together` has found of each type.
        self._listed: dict[Kind, dict[str, Saved] | TooMuch] = {}

    def read_secrets(self) -> None:
        self.secrets = self._read(SECRET)

    def read_claims(self) -> None:
        """Read the PVCs by themselves. They are saved even if the other objects are too many."""
        self._count = self._size = 0
        self.objects += self._read(PVC)

    def read_the_rest(self, discovery: Discovery, width: int) -> None:
        kinds = other_kinds(discovery)
        with ThreadPoolExecutor(width) as pool:
            found = [saved for group in pool.map(self._read, kinds) for saved in group]
        if self.too_much:
            # Half of an application would pass for all of it.
            self.complete &= {SECRET.resource}
            self.missing["Objects other than Secrets"] = self.too_much
            return
        self.objects += found
        self.missing |= {f"Objects of {api}": cause for api, cause in discovery.unavailable.items()}
        known = {kind.name for kind in (SECRET, *kinds) if kind.resource in self.complete}
        if self._is_going:
            self.missing |= {name: GONE for name in self._needed - self._present if name.split()[0] in known}

    @staticmethod
    def read_together(client: Client, captures: Sequence[Capture], kind: Kind) -> None:
        """List one type for all these namespaces at once. If that fails, each will list it for itself."""
        by_name = {capture.ref.name: capture for capture in captures}
        for capture in captures:
            capture._listed[kind] = {}

        def hand_out(obj: Obj) -> None:
            capture = by_name.get(namespace_of(obj))
            if capture and isinstance(found := capture._listed[kind], dict):
                try:
                    capture._take(kind, found, obj)
                except TooMuch as error:
                    capture._listed[kind] = error

        try:
            client.list(kind, keep=hand_out, managed_fields=True)
        except (Forbidden, NotFound, ServerError):
            for capture in captures:
                del capture._listed[kind]

    def _read(self, kind: Kind) -> list[Saved]:
        found: dict[str, Saved] = {}
        try:
            listed = self._listed.pop(kind, None)
            if isinstance(listed, TooMuch):
                raise listed
            if listed is None:
                self._client.list(kind, self.ref.name, keep=partial(self._take, kind, found), managed_fields=True)
            else:
                found = listed
        except NotFound:
            return []  # Its CRD has just gone.
        except (Forbidden, ServerError, TooMuch) as error:
            cause = "this account may not list them (see rbac/save.yml)" if isinstance(error, Forbidden) else str(error)
            self.too_much = cause if isinstance(error, TooMuch) else self.too_much
            if kind == SECRET or not isinstance(error, TooMuch):
                self.missing[SECRETS if kind == SECRET else kind.resource] = cause
            return []
        self.complete.add(kind.resource)
        return list(found.values())

    def _take(self, kind: Kind, found: dict[str, Saved], obj: Obj) -> None:
        name = f"{kind.name} {name_of(obj)}"
        self._present.add(name)
        self._needed.update(_needs_of(kind, obj))
        if kind == SECRET:  # They are read before the pods.
            self._secret_by_name[name_of(obj)] = {"metadata": obj["metadata"]}
        if kind == POD and proves_its_secrets(obj, self._secret_by_name.get):
            self.in_service.update(named_claims(POD, obj))
        if kind == POD:
            self.in_use.update(claims_kept_open_by(obj))
        if is_derived(kind, obj):
            return
        obj = without_token(obj)
        if cause := why_not_again(kind):
            self.missing[name] = cause
            self.left_out.add(name)
            return
        size = len(to_text(obj))
        if size > MOST_BYTES_OF_ONE and kind != SECRET:
            self.missing[name] = f"it takes {size:,} bytes, and the limit for one object is {MOST_BYTES_OF_ONE:,}"
            return
        with self._lock:
            self._count, self._size = self._count + 1, self._size + size
            if self._count > MOST_OBJECTS or self._size > MOST_BYTES:
                raise TooMuch(f"the namespace is past the limit of {MOST_OBJECTS:,} objects or {MOST_BYTES >> 20} MiB")
        found[name] = Saved(kind, obj)


def other_kinds(discovery: Discovery) -> list[Kind]:
    """Return the types that are saved beside the Secrets."""
    return [kind for kind in discovery.holding_content() if kind != SECRET and kind.resource not in DERIVED_TYPES]


def _needs_of(kind: Kind, obj: Obj) -> Iterator[str]:
    """The objects that it shows to have existed: its controller, and what a pod cannot start without."""
    owner, suffix = controller_of(obj), labels_of(obj).get("pod-template-hash")
    if owner and suffix and owner["kind"] == "ReplicaSet":
        yield f"Deployment {owner['name'].removesuffix(f'-{suffix}')}"
    elif owner:
        yield f"{owner['kind']} {owner['name']}"
    if kind != POD:
        return
    sources = list(obj["spec"].get("volumes", ()))
    for container in (*obj["spec"]["containers"], *obj["spec"].get("initContainers", ())):
        sources += [*container.get("envFrom", ()), *(each.get("valueFrom") for each in container.get("env", ()))]
    for prefix, kind_name in (("secret", "Secret"), ("configMap", "ConfigMap")):
        for named in (dig(source, prefix + suffix) for source in sources for suffix in ("", "Ref", "KeyRef")):
            if named and not named.get("optional"):
                yield f"{kind_name} {named.get('name') or named.get('secretName')}"
