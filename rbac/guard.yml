# For guard. Apply repair.yml first.
# RBAC cannot tell a dry run from a real request, so the proof that the guard holds needs the right to delete.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lifeboat-guard
rules:
  # A create cannot be limited by name.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [lifeboat-guard, lifeboat-guard-keys, lifeboat-guard-warn, lifeboat-guard-warn-keys]
    verbs: [get, patch, delete]
  # A patch changes owner references, for which OpenShift asks for the right to delete as well.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [patch, delete]
  # Only where a guarded PV names a Secret.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, patch, delete]
  # Only for lifeboat_crds.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: lifeboat-guard
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: lifeboat-guard
subjects:
  - kind: ServiceAccount
    name: lifeboat
    namespace: lifeboat-system
