# For the copies of hostPath, local and NFS PVs: in protect with a name, and in whatever restores or deletes a copy.
# repair.yml lets its account create pods in any namespace. If you have taken that out, this is all that copies need.
# Whoever may create a pod that mounts a node's folders is root on that node.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: lifeboat-copy
  namespace: lifeboat-system
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, create, delete]
  # One for each copy.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, create, patch, delete]
  # To say why a pod does not start.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: lifeboat-copy
  namespace: lifeboat-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: lifeboat-copy
subjects:
  - kind: ServiceAccount
    name: lifeboat
    namespace: lifeboat-system
