# In addition to repair.yml, for lifeboat_pause_managers. Keep only the managers that you run, and add your own.
# Whoever may patch an Application or a Kustomization can have anything deployed with its controller's rights.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lifeboat-managers
rules:
  - apiGroups: [argoproj.io]
    resources: [applications, applicationsets, rollouts]
    verbs: [patch]
  - apiGroups: [kustomize.toolkit.fluxcd.io, helm.toolkit.fluxcd.io]
    resources: [helmreleases, kustomizations]
    verbs: [patch]
  - apiGroups: [autoscaling, keda.sh]
    resources: [horizontalpodautoscalers, scaledobjects]
    verbs: [patch]
  - apiGroups: [monitoring.coreos.com]
    resources: [alertmanagers, prometheusagents, prometheuses, thanosrulers]
    verbs: [patch]
  - apiGroups: [acid.zalan.do, postgres-operator.crunchydata.com, postgresql.cnpg.io]
    resources: [clusters, postgresclusters, postgresqls]
    verbs: [patch]
  - apiGroups: [psmdb.percona.com, pxc.percona.com]
    resources: [perconaservermongodbs, perconaxtradbclusters]
    verbs: [patch]
  - apiGroups: [core.strimzi.io, kafka.strimzi.io, rabbitmq.com]
    resources: [kafkas, rabbitmqclusters, strimzipodsets]
    verbs: [patch]
  - apiGroups: [elasticsearch.k8s.elastic.co, logstash.k8s.elastic.co]
    resources: [elasticsearches, logstashes]
    verbs: [patch]
  - apiGroups: [apps.openshift.io, kubevirt.io]
    resources: [deploymentconfigs, virtualmachines]
    verbs: [patch]
  # To label RabbitMQ's pods, which would otherwise not stop.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  # To keep a PVC's owner where OwnerReferencesPermissionEnforcement is on, as on OpenShift.
  - apiGroups: [elasticsearch.k8s.elastic.co, postgres-operator.crunchydata.com, postgresql.cnpg.io, rabbitmq.com]
    resources:
      - clusters/finalizers
      - elasticsearches/finalizers
      - postgresclusters/finalizers
      - rabbitmqclusters/finalizers
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: lifeboat-managers
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: lifeboat-managers
subjects:
  - kind: ServiceAccount
    name: lifeboat
    namespace: lifeboat-system
