"""What the guard's policy matches and refuses, in CEL. docs/runbooks/guard.md has the same in words."""

from __future__ import annotations

from ..._kube.client import FIELD_MANAGER
from ..._kube.guard_pass import ALLOW_DELETE, GUARDED_KINDS, PASS_SECONDS
from ..._kube.kinds import NAMESPACE, PV, SECRET, Kind
from ..._kube.objects import Obj

# The variable by which a policy is known as a guard, under any name.
MARK = "byLifeboat"
# TEMPLATE-SET-ORDINAL. Once a PVC has gone, its name is all that its PV shows of it. The five random characters of a
# generated name never match.
REPLICA_NAME = "^.+-.+-[0-9]{1,4}$"
# The name and the annotation of a PV that is only ever created by a dry run, to ask which PVs the policy sees.
PROBE_NAME, PROBE_ANNOTATION = "lifeboat-probe", "lifeboat.k8s/probe"
PROBE_ANSWER = "The guard sees that PV."

_CSI_USES = ("controllerExpand", "controllerPublish", "nodeExpand", "nodePublish", "nodeStage")
_IN_TREE_SOURCES = ("cephfs", "cinder", "flexVolume", "iscsi", "rbd", "scaleIO", "storageos")
_SECRET_REFS = [
    *(f"csi.?{use}SecretRef" for use in _CSI_USES),
    *(f"{source}.?secretRef" for source in _IN_TREE_SOURCES),
]
_BINDERS = ["system:kube-controller-manager", "system:serviceaccount:kube-system:persistent-volume-binder"]


def _rule(kind: Kind, operation: str, subresource: str = "") -> Obj:
    where = {"apiGroups": [kind.group], "apiVersions": ["v1"], "resources": [kind.plural + subresource], "scope": "*"}
    return {**where, "operations": [operation]}


def _match(rules: list[Obj], objects: Obj) -> Obj:
    return {"matchPolicy": "Equivalent", "namespaceSelector": {}, "objectSelector": objects, "resourceRules": rules}


def _allowed(obj: str) -> str:
    return f"{obj}.metadata.?annotations[?'{ALLOW_DELETE}'].orValue('') == 'true'"


def _claim_ref(obj: str, field: str) -> str:
    return f"{obj}.spec.?claimRef.?{field}.orValue('')"


def _refuse(when: str, way_past: str) -> Obj:
    sentence = f""" is guarded: to {way_past}, annotate it with {ALLOW_DELETE}: "true"."""
    expression = f"!({when}) || variables.{MARK}"
    return {"expression": expression, "messageExpression": f"variables.title + '{sentence}'", "reason": "Forbidden"}


_PROBE_RULE = {**_rule(PV, "CREATE"), "resourceNames": [PROBE_NAME]}
MATCH = _match(
    [
        *(_rule(kind, "DELETE") for kind in GUARDED_KINDS),
        _rule(PV, "UPDATE"),
        _rule(PV, "UPDATE", "/status"),
        _rule(SECRET, "UPDATE"),
        _PROBE_RULE,
    ],
    {},
)
# These requests are judged once more for each PV, so Helm's many records of releases are left out.
KEYS_MATCH = _match(
    [_rule(SECRET, "DELETE"), _rule(SECRET, "UPDATE"), _rule(NAMESPACE, "DELETE"), _PROBE_RULE],
    {"matchExpressions": [{"key": "owner", "operator": "NotIn", "values": ["helm"]}]},
)
_SECRET_NAMES = [*(f"{path}.?name" for path in _SECRET_REFS), "azureFile.?secretName"]
# Turns most PVs away by one expression, before the validations and their messages are worked out.
CONDITIONS = [
    {
        "name": "may-name-the-secret",
        "expression": (
            "dyn(params) == null || request.kind.kind != 'Secret' || dyn(oldObject).metadata.name in "
            f"[{', '.join(f'?dyn(params).spec.?{path}' for path in _SECRET_NAMES)}]"
        ),
    }
]

# In a delete of a collection request.name is empty, so every name is read from the object.
VARIABLES = {
    "old": "dyn(oldObject)",
    "new": "dyn(object)",
    "kind": "request.kind.kind",
    "name": (
        "(variables.kind in ['PersistentVolumeClaim', 'Secret'] ? request.namespace + '/' : '') "
        "+ string(variables.old.metadata.name)"
    ),
    "title": "variables.kind + ' ' + variables.name",
    # Under the binding for keys, each PV of the cluster in turn. Under the other one, null.
    "volume": "dyn(params)",
    "volumeHome": _claim_ref("variables.volume", "namespace"),
    "volumeKeys": (
        f"[{', '.join(f'?variables.volume.spec.?{path}' for path in _SECRET_REFS)}]"
        ".map(ref, [ref.?namespace.orValue(''), ref.?name.orValue('')]) "
        "+ [?variables.volume.spec.?azureFile].map(file, [file.?secretNamespace.orValue(''), file.secretName])"
    ),
    # An azureFile without a secretNamespace has null there.
    "keysInView": (
        "variables.volume == null ? dyn(variables.keys) : dyn(variables.volumeKeys.map(key, "
        "string(key[0] == null || key[0] == '' ? variables.volumeHome : key[0]) "
        "+ '/' + string(key[1])))"
    ),
    "holdsKey": (
        "variables.kind in ['Secret', 'Namespace'] && variables.keysInView.exists(key, "
        "key == variables.name || key.startsWith(variables.name + '/')) "
        "&& (variables.volume == null || variables.volumeHome in variables.namespaces)"
    ),
    "selected": (
        "variables.holdsKey || variables.volume == null && variables.kind != 'Secret' && ("
        "variables.kind == 'CustomResourceDefinition' ? variables.name in variables.crds : "
        "(variables.kind == 'Namespace' ? variables.name : "
        f"variables.kind == 'PersistentVolume' ? {_claim_ref('variables.old', 'namespace')} : "
        "request.namespace) in variables.namespaces)"
    ),
    "annotated": _allowed("variables.old"),
    "guardedUpdate": f"request.operation == 'UPDATE' && variables.selected && !({_allowed('variables.new')})",
    "released": (
        "variables.kind == 'PersistentVolume' && variables.old.?status.?phase.orValue('') in ['Released', 'Failed']"
    ),
    "terminating": "has(variables.old.metadata.deletionTimestamp)",
    "namespaceTerminating": (
        "variables.kind in ['PersistentVolumeClaim', 'Secret'] && has(dyn(namespaceObject).metadata.deletionTimestamp)"
    ),
    "owners": "variables.old.metadata.?ownerReferences.orValue([])",
    "ephemeral": (
        "variables.owners.exists(owner, owner.kind == 'Pod' && owner.?controller.orValue(false) "
        "&& variables.old.metadata.name.startsWith(owner.name + '-'))"
    ),
    # To hold such a PVC would keep its StatefulSet from scaling up again, so its PV is held instead.
    "replica": (
        f"variables.old.metadata.name.matches('{REPLICA_NAME}') "
        "&& variables.owners.exists(owner, owner.kind in ['Pod', 'StatefulSet'])"
    ),
    # The garbage collector's user name differs between distributions. It always gives a uid, and kubectl never does.
    "goesWithOwner": (
        "variables.kind == 'PersistentVolumeClaim' && request.options.?preconditions.?uid.hasValue() "
        "&& (variables.ephemeral || variables.replica)"
    ),
    # A provisioner destroys the disk first, so to hold the PV then would save nothing.
    "reclaimed": "variables.released && variables.old.spec.persistentVolumeReclaimPolicy == 'Delete'",
    MARK: (
        f"request.options.?gracePeriodSeconds.orValue(0) == {PASS_SECONDS} "
        f"|| request.options.?fieldManager.orValue('') == '{FIELD_MANAGER}'"
    ),
}

_OLD_UID, _NEW_UID = _claim_ref("variables.old", "uid"), _claim_ref("variables.new", "uid")

VALIDATIONS = [
    _refuse(
        "request.operation == 'DELETE' && variables.selected && !variables.annotated && !variables.terminating "
        "&& !variables.namespaceTerminating && !variables.goesWithOwner && !variables.reclaimed",
        "delete it",
    ),
    _refuse(
        "variables.guardedUpdate && variables.released && !(variables.new.spec.persistentVolumeReclaimPolicy "
        "in ['Retain', string(variables.old.spec.persistentVolumeReclaimPolicy)])",
        "have its disk erased",
    ),
    # Neither Kubernetes nor a provisioner erases a disk until its PV has the phase Released.
    _refuse(
        "variables.guardedUpdate && variables.kind == 'PersistentVolume' && !variables.released "
        "&& variables.new.?status.?phase.orValue('') == 'Released' "
        "&& variables.old.spec.persistentVolumeReclaimPolicy != 'Retain' "
        f"&& {_claim_ref('variables.old', 'name')}.matches('{REPLICA_NAME}')",
        "have its disk erased",
    ),
    # An old export of a PV has the uid of a PVC that has gone, and would release one that is reserved by name. The
    # binder and the schedulers, whose user names vary, name no field manager and leave the policy alone.
    _refuse(
        "variables.guardedUpdate && variables.kind == 'PersistentVolume' "
        f"&& {_OLD_UID} == '' && {_NEW_UID} != '' && variables.new.spec.persistentVolumeReclaimPolicy != 'Retain' "
        "&& (request.options.?fieldManager.orValue('') != '' "
        "|| variables.old.spec.persistentVolumeReclaimPolicy == 'Retain')",
        "have its disk erased",
    ),
    # Another PVC's uid releases a PV, and another name takes it from its PVC. The binder frees one that lost a race.
    _refuse(
        "variables.guardedUpdate && variables.kind == 'PersistentVolume' "
        f"&& !(request.userInfo.username in {_BINDERS}) "
        f"&& ({_claim_ref('variables.new', 'namespace')} != {_claim_ref('variables.old', 'namespace')} "
        f"|| {_claim_ref('variables.new', 'name')} != {_claim_ref('variables.old', 'name')} "
        f"|| {_OLD_UID} != '' && {_NEW_UID} != '' && {_NEW_UID} != {_OLD_UID})",
        "change its claimRef",
    ),
    _refuse(
        "variables.guardedUpdate && variables.kind == 'Secret' && variables.old.?data.orValue({}).exists(entry, "
        "variables.old.data[entry] != null && variables.old.data[entry] != '' "
        "&& variables.new.?data[?entry].orValue('') != variables.old.data[entry])",
        "change or remove its values",
    ),
    {
        "expression": (
            "request.operation != 'CREATE' || variables.volume == null || variables.volume.metadata.resourceVersion "
            f"!= variables.new.metadata.?annotations[?'{PROBE_ANNOTATION}'].orValue('')"
        ),
        "message": PROBE_ANSWER,
        "reason": "Forbidden",
    },
]
