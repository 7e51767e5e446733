# In addition to repair.yml, so that a checkpoint has a namespace's Secrets and other objects. It reads every Secret.
# Without it, a checkpoint has what the account may read and says what it lacks. With lifeboat_save_objects=true,
# protect then fails.
# Bringing the objects back needs rebuild.yml too.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lifeboat-save
rules:
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: lifeboat-save
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: lifeboat-save
subjects:
  - kind: ServiceAccount
    name: lifeboat
    namespace: lifeboat-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: lifeboat-save
  namespace: lifeboat-system
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: lifeboat-save
  namespace: lifeboat-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: lifeboat-save
subjects:
  - kind: ServiceAccount
    name: lifeboat
    namespace: lifeboat-system
