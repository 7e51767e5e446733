# For grow, where it replaces a StatefulSet's template. Apply repair.yml first, which is enough for PVCs alone.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lifeboat-grow
rules:
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: lifeboat-grow
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: lifeboat-grow
subjects:
  - kind: ServiceAccount
    name: lifeboat
    namespace: lifeboat-system
