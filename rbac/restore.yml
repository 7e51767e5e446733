# In addition to repair.yml and save.yml, so that a disk's Secrets go back with it: in restore, in recover with
# lifeboat_allow_restore or lifeboat_allow_replace, and in their rollback.
# Without it, a pod whose Secrets have changed is refused. An immutable Secret is deleted and created again.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lifeboat-restore
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: lifeboat-restore
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: lifeboat-restore
subjects:
  - kind: ServiceAccount
    name: lifeboat
    namespace: lifeboat-system
