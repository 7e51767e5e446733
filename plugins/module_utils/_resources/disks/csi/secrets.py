"""Have a temporary PVC get the real one's Secrets, which a class may name after the PVC, its PV or an annotation."""

from __future__ import annotations

import re

from ...._errors import LifeboatError
from ...._kube.errors import Forbidden
from ...._kube.kinds import STORAGE_CLASS
from ...._kube.objects import Obj, Ref, annotations_of, dig, name_of
from ...._kube.view import View

_SECRET = re.compile(r"csi\.storage\.k8s\.io/(.+-)?secret-name(space)?|csi\w+SecretName(space)?")
# The provisioner reads this Secret to make the disk. The others' names only go into the PV.
_FOR_PROVISIONING = re.compile(r"csi\.storage\.k8s\.io/(provisioner-)?secret-name(space)?|csiProvisioner\w+")
_ANNOTATION = re.compile(r"\$\{pvc\.annotations\['([^}]+)'\]\}")
_NAME = re.compile(r"\$\{(pvc\.name|pv\.name)\}")
# On a PV: the Secret that its disk was made with, which stays right when the PVC is renamed.
_MADE_WITH = "volume.kubernetes.io/provisioner-deletion-secret-"


def annotations_for(storage_class: Obj, claim: Obj | None, owner: Ref) -> dict[str, str]:
    """The real PVC's annotations that the class names. Others could set a controller to work on the temporary PVC."""
    found = {}
    for key, template in (storage_class.get("parameters") or {}).items():
        for name in _ANNOTATION.findall(template) if _SECRET.fullmatch(key) else ():
            if name not in annotations_of(claim):
                raise LifeboatError(
                    f"The StorageClass {name_of(storage_class)} names a Secret after the annotation {name}, and "
                    f"{owner} has none. Give the PVC that annotation, with the Secret's name, and run again."
                )
            found[name] = annotations_of(claim)[name]
    return found


def filled_in(storage_class: Obj, volume: Obj, owner: Ref) -> dict[str, str]:
    """The parameters by which the class would look for another Secret than the real PVC's, with the right names."""
    names = {"pvc.name": owner.name, "pv.name": name_of(volume)}
    filled = {}
    for key in _named_after_objects(storage_class):
        known = annotations_of(volume).get(_MADE_WITH + ("namespace" if key.endswith("space") else "name"))
        filled[key] = known or _NAME.sub(lambda token: names[token[1]], storage_class["parameters"][key])
    return filled


def may_be_copied(seen: View, volume: Obj) -> bool:
    """Whether a restore for this PV may need a temporary copy of its class."""
    try:
        classes = [
            each for each in seen.list(STORAGE_CLASS) if each["provisioner"] == dig(volume, "spec", "csi", "driver")
        ]
    except Forbidden:
        return False  # The step needs that list, and is refused for it.
    own = [each for each in classes if name_of(each) == volume["spec"].get("storageClassName")]
    return any(map(_named_after_objects, own or classes))


def _named_after_objects(storage_class: Obj) -> list[str]:
    parameters = storage_class.get("parameters") or {}
    return [key for key, template in parameters.items() if _FOR_PROVISIONING.fullmatch(key) and _NAME.search(template)]
