# For reset and its rollback. Apply repair.yml and save.yml first, and copy.yml where files are copied.
# A namespace may hold any kind, roles too, so apply the RoleBinding in each that may be reset, and in no other:
#   kubectl apply -n shop -f reset.yml
# The namespace's own deletion, and the cluster-wide objects of its Helm releases, need rebuild.yml instead.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lifeboat-reset
rules:
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [create, patch, delete]
  - apiGroups: ["*"]
    resources: ["*/finalizers"]
    verbs: [update]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles, roles]
    verbs: [bind, escalate]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: lifeboat-reset
  # So that a reset does not remove it as an object that was added.
  labels:
    app.kubernetes.io/managed-by: lifeboat.k8s
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: lifeboat-reset
subjects:
  - kind: ServiceAccount
    name: lifeboat
    namespace: lifeboat-system
