# For diagnose. It can change nothing and read no Secret.
---
apiVersion: v1
kind: Namespace
metadata:
  name: lifeboat-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: lifeboat-read
  namespace: lifeboat-system
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lifeboat-read
rules:
  - apiGroups: [""]
    resources: [namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods, replicationcontrollers, services]
    verbs: [get, list]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [get, list]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [get, list]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, storageclasses, volumeattachments]
    verbs: [get, list]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshots]
    verbs: [list]
  # What the scheduler, the drivers and admission say.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  # What can block a deletion.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [get, list]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [get, list]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
  # What the guard covers.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: lifeboat-read
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: lifeboat-read
subjects:
  - kind: ServiceAccount
    name: lifeboat-read
    namespace: lifeboat-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: lifeboat-read
  namespace: lifeboat-system
rules:
  # The journal, and which runs are alive.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: lifeboat-read
  namespace: lifeboat-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: lifeboat-read
subjects:
  - kind: ServiceAccount
    name: lifeboat-read
    namespace: lifeboat-system
