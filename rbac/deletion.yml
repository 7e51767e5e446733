# For unstick and teardown. Apply repair.yml first.
# What blocks a deletion may be of any kind, so this role can read, change and delete everything, Secrets too.
# Remove it after the incident: kubectl delete -f deletion.yml
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lifeboat-deletion
rules:
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [get, list, patch, delete]
  - apiGroups: [""]
    resources: [namespaces/finalize]
    verbs: [update]
  # A namespace that was forced out is created again, so that what it left behind can be deleted.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: lifeboat-deletion
  namespace: lifeboat-system
rules:
  # Copies of Secrets, for the checkpoints of a teardown and of a rebuild that overwrites one.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: lifeboat-deletion
  namespace: lifeboat-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: lifeboat-deletion
subjects:
  - kind: ServiceAccount
    name: lifeboat
    namespace: lifeboat-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: lifeboat-deletion
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: lifeboat-deletion
subjects:
  - kind: ServiceAccount
    name: lifeboat
    namespace: lifeboat-system
