# For protect, recover, restore, move, adopt and undelete_etcd, and for rolling those back.
# Whoever may create pods and volumes can reach any Secret and any node: guard this account like an administrator's.
---
apiVersion: v1
kind: Namespace
metadata:
  name: lifeboat-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: lifeboat
  namespace: lifeboat-system
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lifeboat-repair
rules:
  # Finalizers are removed by patch. Without watch, a repair polls.
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [get, list, patch, delete]
  - apiGroups: [""]
    resources: [namespaces, nodes]
    verbs: [get, list]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, storageclasses]
    verbs: [get, list]
  # For the temporary copy of a class that names its Secret after the PVC. Leave it out if no class does.
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [create, delete]
  # A content is patched to Retain, and created to restore from its snapshot.
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotcontents]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshots]
    verbs: [get, list, create, delete]
  # Whether a CRD's deletion takes a PVC or a snapshot along, and what would take a CRD along.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list]
  # A group's content is patched to Retain when a deletion would erase its snapshots.
  # Without create and delete, a pod's disks get their snapshots one by one, and not at one instant.
  - apiGroups: [groupsnapshot.storage.k8s.io]
    resources: [volumegroupsnapshotcontents]
    verbs: [get, list, patch, delete]
  - apiGroups: [groupsnapshot.storage.k8s.io]
    resources: [volumegroupsnapshots]
    verbs: [get, list, create, delete]
  - apiGroups: [groupsnapshot.storage.k8s.io]
    resources: [volumegroupsnapshotclasses]
    verbs: [list]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotclasses]
    verbs: [get, list]
  # What the scheduler, the drivers and admission say.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  # For adopt, where a PVC's namespace is absent.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [create]
  # With lifeboat_dead_nodes, for the out-of-service taint.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [get, list]
  # Whether a manager would undo a stop. Add your own operators. Pausing them needs managers.yml.
  - apiGroups: [argoproj.io, helm.toolkit.fluxcd.io, keda.sh, kustomize.toolkit.fluxcd.io]
    resources: [applications, applicationsets, helmreleases, kustomizations, rollouts, scaledobjects]
    verbs: [get, list]
  - apiGroups: [acid.zalan.do, postgres-operator.crunchydata.com, postgresql.cnpg.io]
    resources: [clusters, postgresclusters, postgresqls]
    verbs: [get, list]
  - apiGroups: [psmdb.percona.com, pxc.percona.com]
    resources: [perconaservermongodbs, perconaxtradbclusters]
    verbs: [get, list]
  - apiGroups: [core.strimzi.io, kafka.strimzi.io, rabbitmq.com]
    resources: [kafkas, rabbitmqclusters, strimzipodsets]
    verbs: [get, list]
  - apiGroups: [elasticsearch.k8s.elastic.co, logstash.k8s.elastic.co, monitoring.coreos.com]
    resources: [alertmanagers, elasticsearches, logstashes, prometheusagents, prometheuses, thanosrulers]
    verbs: [get, list]
  - apiGroups: [apps.openshift.io, kubevirt.io]
    resources: [deploymentconfigs, virtualmachineinstances, virtualmachines]
    verbs: [get, list]
  # With lifeboat_allow_downtime. Only bare pods are created again, and a patch holds a pod while it stops.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [""]
    resources: [replicationcontrollers]
    verbs: [get, list, patch]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [get, list, patch]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [get, list, patch]
  # To keep a claim's owner where OwnerReferencesPermissionEnforcement is on, as on OpenShift.
  - apiGroups: [apps]
    resources: [statefulsets/finalizers]
    verbs: [update]
  - apiGroups: [""]
    resources: [pods/finalizers]
    verbs: [update]
  # What the guard covers.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: lifeboat-repair
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: lifeboat-repair
subjects:
  - kind: ServiceAccount
    name: lifeboat
    namespace: lifeboat-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: lifeboat-repair
  namespace: lifeboat-system
rules:
  # The journal. Only pruning deletes from it.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: lifeboat-repair
  namespace: lifeboat-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: lifeboat-repair
subjects:
  - kind: ServiceAccount
    name: lifeboat
    namespace: lifeboat-system
