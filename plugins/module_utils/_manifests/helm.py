"""Helm 3 and 4 keep each revision of a release in a Secret, with its manifests. No helm program is needed."""

from __future__ import annotations

import gzip
import io
import json
import zlib
from base64 import b64decode
from dataclasses import dataclass, field, replace

from .._errors import BadInput
from .._kube.objects import Obj, annotations_of, labels_of, name_of, namespace_of
from .documents import Document, documents_in
from .limits import MOST_BYTES

RECORD_TYPE = "helm.sh/release.v1"
_NAME, _NAMESPACE = "meta.helm.sh/release-name", "meta.helm.sh/release-namespace"


@dataclass(frozen=True)
class Revision:
    number: int
    status: str
    # The same in all revisions of one `helm install`.
    installed: str
    manifest: str = field(repr=False)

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
            return cls(int(release["version"]), info["status"], info["first_deployed"], release.get("manifest", ""))
        except (ValueError, KeyError, TypeError, OSError, EOFError, zlib.error) as error:
            raise BadInput(f"{where} cannot be read ({type(error).__name__}). Check it with `helm history`.") from None

    def documents(self, release: str) -> list[Document]:
        found = documents_in(self.manifest.encode(), f"Helm release {release}")
        home = release.partition("/")[0]
        return [replace(each, manifest=_at_home(marked_for(release, each.manifest), home)) for each in found]


def release_recorded_in(secret: Obj) -> str:
    """As namespace/name. Empty for any other Secret."""
    return f"{namespace_of(secret)}/{labels_of(secret).get('name')}" if secret.get("type") == RECORD_TYPE else ""


def release_owning(obj: Obj | None) -> str:
    marks = annotations_of(obj)
    return f"{marks[_NAMESPACE]}/{marks[_NAME]}" if _NAME in marks and _NAMESPACE in marks else ""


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
