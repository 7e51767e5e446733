# For rebuild, and for rolling back unstick or teardown. Apply repair.yml and deletion.yml first.
# Also for lifeboat_recreate_namespace, after repair.yml and save.yml.
# Manifests may hold any kind, roles too, so this equals cluster-admin. Narrow it to the kinds in yours.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lifeboat-rebuild
rules:
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [create, patch]
  # To give objects their owners where OwnerReferencesPermissionEnforcement is on, as on OpenShift.
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [delete]
  - apiGroups: ["*"]
    resources: ["*/finalizers"]
    verbs: [update]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles, roles]
    verbs: [bind, escalate]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: lifeboat-rebuild
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: lifeboat-rebuild
subjects:
  - kind: ServiceAccount
    name: lifeboat
    namespace: lifeboat-system
