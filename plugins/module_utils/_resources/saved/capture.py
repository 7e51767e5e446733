"""Read a namespace's objects, in a race with the controller that deletes them."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from ..._errors import LifeboatError
from ..._kube.client import Client
from ..._kube.discovery import Discovery
from ..._kube.errors import Forbidden, NotFound, ServerError
from ..._kube.kinds import NAMESPACE, POD, SECRET, Kind
from ..._kube.objects import Obj, Ref, controller_of, dig, format_time, labels_of, name_of
from .manifests import DERIVED_TYPES, is_derived, why_not_again, without_assigned
from .model import Occasion, Saved

MOST_OBJECTS = 5000
MOST_BYTES = 32 * 2**20
# A ConfigMap holds 1 MiB.
MOST_BYTES_OF_ONE = 1_000_000
SECRETS = "Secrets"
GONE = "it had been deleted already"


class TooMuch(LifeboatError):
    """The namespace holds more than is saved."""


class Capture:
    """`missing` gives the cause for each object, or type of objects, that is not among the rest."""

    def __init__(self, client: Client, namespace: Obj, occasion: Occasion) -> None:
        self.ref, self.occasion = Ref.of(NAMESPACE, namespace), occasion
        self._client, self._now = client, format_time(client.now(), "milliseconds")
        self.secrets: list[Saved] = []
        self.objects = [self._saved(NAMESPACE, namespace)]
        self.missing: dict[str, str] = {}
        # Those among them that are left out on purpose, since they must not be created again.
        self.left_out: set[str] = set()
        # The types that were read whole, so that what is not among them does not exist.
        self.complete: set[str] = set()
        self.too_much = ""
        self._present: set[str] = set()
        self._needed: set[str] = set()
        self._count = self._size = 0
        self._lock = threading.Lock()

    def read_secrets(self, is_wanted: Callable[[Obj], bool] = bool) -> None:
        self.secrets = self._read(SECRET, is_wanted)

    def read_the_rest(self, discovery: Discovery, width: int) -> None:
        kinds = [kind for kind in discovery.holding_content() if kind != SECRET and kind.resource not in DERIVED_TYPES]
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
        if self.occasion == "deletion":
            self.missing |= {name: GONE for name in self._needed - self._present if name.split()[0] in known}

    def _read(self, kind: Kind, is_wanted: Callable[[Obj], bool] = bool) -> list[Saved]:
        found: dict[str, Saved] = {}

        def take(obj: Obj) -> None:
            if is_wanted(obj):
                self._take(kind, found, obj)

        try:
            self._client.list(kind, self.ref.name, keep=take, managed_fields=True)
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
        if is_derived(kind, obj):
            return
        if cause := why_not_again(kind, obj):
            self.missing[name] = cause
            self.left_out.add(name)
            return
        saved = self._saved(kind, obj)
        size = len(json.dumps(saved.to_json(), separators=(",", ":")))
        if size > MOST_BYTES_OF_ONE and kind != SECRET:
            self.missing[name] = f"it takes {size:,} bytes, and the limit for one object is {MOST_BYTES_OF_ONE:,}"
            return
        with self._lock:
            self._count, self._size = self._count + 1, self._size + size
            if self._count > MOST_OBJECTS or self._size > MOST_BYTES:
                raise TooMuch(f"the namespace is past the limit of {MOST_OBJECTS:,} objects or {MOST_BYTES >> 20} MiB")
        found[name] = saved

    def _saved(self, kind: Kind, obj: Obj) -> Saved:
        return Saved(Ref.of(kind, obj), without_assigned(kind, obj), self.ref.uid, self.occasion, self._now)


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
