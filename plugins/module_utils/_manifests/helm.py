"""Helm 3 and 4 keep each revision of a release in a Secret, with its manifests. No helm program is needed."""

from __future__ import annotations

import gzip
import io
import json
import re
import zlib
from base64 import b64decode
from dataclasses import dataclass, field, replace

from .._errors import BadInput
from .._kube.objects import Obj, annotations_of, dig, labels_of, name_of, namespace_of
from .documents import Document, documents_in
from .limits import MOST_BYTES

RECORD_TYPE = "helm.sh/release.v1"
_NAME, _NAMESPACE = "meta.helm.sh/release-name", "meta.helm.sh/release-namespace"
_CRD_FILE = re.compile(r"crds/.+\.(ya?ml|json)", re.IGNORECASE)
_SETTING_UP = {"pre-install", "post-install", "pre-upgrade", "post-upgrade"}


@dataclass(frozen=True)
class Revision:
    number: int
    status: str
    # The same in all revisions of one `helm install`.
    installed: str
    # Where it installs, as namespace/name. Flux may keep the records in another namespace.
    target: str
    manifest: str = field(repr=False)
    hooks: list[Obj] = field(repr=False)
    # The files of its chart's crds/, in base64.
    crds: list[str] = field(repr=False)

    @classmethod
    def of(cls, record: Obj) -> Revision:
        where = f"The Helm record {namespace_of(record)}/{name_of(record)}"
        try:
            with gzip.open(io.BytesIO(b64decode(b64decode(record["data"]["release"])))) as file:
                text = file.read(2 * MOST_BYTES + 1)
            if len(text) > 2 * MOST_BYTES:
                raise BadInput(f"{where} is past the limit of {MOST_BYTES >> 19} MiB.")
            release = json.loads(text)
            info = release["info"]
            target = f"{release.get('namespace') or namespace_of(record)}/{release['name']}"
            crds = [each["data"] for each in dig(release, "chart", "files") or () if _CRD_FILE.fullmatch(each["name"])]
            manifest, hooks = release.get("manifest", ""), release.get("hooks") or []
            return cls(int(release["version"]), info["status"], info["first_deployed"], target, manifest, hooks, crds)
        except (ValueError, KeyError, TypeError, OSError, EOFError, zlib.error) as error:
            raise BadInput(f"{where} cannot be read ({type(error).__name__}). Check it with `helm history`.") from None

    def documents(self, release: str) -> list[Document]:
        """Return its objects, with Helm's marks. `release` names its records."""
        found = self._read(self.manifest.encode(), release, f"Helm release {release}")
        return [replace(each, manifest=marked_for(self.target, each.manifest)) for each in found]

    def crd_documents(self, release: str) -> list[Document]:
        found = []
        for data in filter(None, self.crds):
            found += self._read(b64decode(data), release, f"the crds/ of Helm release {release}")
        return [replace(each, is_made_once=True) for each in found]

    def hook_documents(self, release: str, *, only_run: bool) -> list[Document]:
        """Return the objects that the hooks of an install or upgrade leave behind, other than Jobs and pods."""
        found = []
        for hook in self.hooks:
            is_lasting = "hook-succeeded" not in (hook.get("delete_policies") or ())
            is_due = not only_run or dig(hook, "last_run", "phase") == "Succeeded"
            if is_lasting and is_due and hook.get("kind") not in ("Job", "Pod") and _SETTING_UP & set(hook["events"]):
                found += self._read(hook["manifest"].encode(), release, f"a hook of Helm release {release}")
        return [replace(each, is_made_once=True) for each in found]

    def _read(self, content: bytes, release: str, source: str) -> list[Document]:
        home, found = self.target.partition("/")[0], documents_in(content, source)
        return [replace(each, manifest=_at_home(each.manifest, home), release=release) for each in found]


def last_deployed(revisions: list[Revision]) -> Revision:
    """Return the one whose objects the cluster should have, out of a release's revisions, newest first."""
    # A failed rollback leaves no revision deployed, and the one that last was is then superseded.
    by_status = [each for status in ("deployed", "superseded") for each in revisions if each.status == status]
    return by_status[0] if by_status else revisions[0]


def release_recorded_in(secret: Obj) -> str:
    """As namespace/name. Empty for any other Secret."""
    return f"{namespace_of(secret)}/{labels_of(secret).get('name')}" if secret.get("type") == RECORD_TYPE else ""


def release_owning(obj: Obj | None) -> str:
    marks = annotations_of(obj)
    return f"{marks[_NAMESPACE]}/{marks[_NAME]}" if _NAME in marks and _NAMESPACE in marks else ""


def is_kept_by_helm(obj: Obj | None) -> bool:
    """Tell whether `helm uninstall` would spare it."""
    return annotations_of(obj).get("helm.sh/resource-policy", "").strip().lower() == "keep"


def is_hook(obj: Obj) -> bool:
    return "helm.sh/hook" in annotations_of(obj)


def marked_for(release: str, manifest: Obj) -> Obj:
    """With what Helm adds as it installs, and looks for before it takes an object as its own."""
    namespace, _, name = release.partition("/")
    marks = {
        "labels": {**labels_of(manifest), "app.kubernetes.io/managed-by": "Helm"},
        "annotations": {**annotations_of(manifest), _NAME: name, _NAMESPACE: namespace},
    }
    return {**manifest, "metadata": manifest["metadata"] | marks}


def _at_home(manifest: Obj, namespace: str) -> Obj:
    return {**manifest, "metadata": {**manifest["metadata"], "namespace": namespace_of(manifest) or namespace}}
