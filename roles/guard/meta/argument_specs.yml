---
# Written by `make specs` from the modules' documentation.
argument_specs:
  main:
    short_description: Have the API server refuse to delete what holds data
    description: Have the API server refuse to delete what holds data.
    options:
      lifeboat_all:
        type: raw
        description: Select every namespace that has a PVC now, or with C(lifeboat_state=absent) all that is guarded.
          A boolean. Defaults to V(false).
      lifeboat_concurrency:
        type: raw
        description: How many targets to work on at once, from 1 to 128. No more PVs than this are ever absent.
          Retain, which races with a deletion, is set on up to four times as many at once. A whole number. Defaults
          to V(16).
      lifeboat_connection:
        type: raw
        description: A dictionary of more connection options, such as C(host) and C(api_key).
      lifeboat_context:
        type: str
        description: The kubeconfig context. Defaults to E(K8S_AUTH_CONTEXT), then the current one.
      lifeboat_crds:
        type: list
        elements: str
        description: Guard these CRDs, whose deletion would take all their objects along. At most 300.
      lifeboat_expect_cluster:
        type: str
        description: Refuse to run unless the context's name, the server's address or the uid of C(kube-system)
          is this.
      lifeboat_expect_plan:
        type: str
        description: The C(plan_id) that a run in check mode returned. The run is refused if its targets or steps
          now differ. What only adds safety does not wait for it, so Retain is set all the same, and C(protect)
          takes its snapshots.
      lifeboat_journal_namespace:
        type: str
        description: The namespace that holds the journal and the leases. Every run on a cluster must use the same
          one. Defaults to V(lifeboat-system).
      lifeboat_kubeconfig:
        type: raw
        description: A kubeconfig file, several separated by colons, or a kubeconfig's content as a dictionary.
          Defaults to E(K8S_AUTH_KUBECONFIG), E(KUBECONFIG), C(~/.kube/config), then the pod's own service account.
      lifeboat_labels:
        type: raw
        description: Labels for the collection's own objects, such as the journal, where a policy demands them.
      lifeboat_namespaces:
        type: list
        elements: str
        description: Guard these namespaces, with the PVCs that they have now or get later, and their PVs. At most
          1,000.
      lifeboat_report:
        type: str
        description: Also write the report to this C(.json), C(.md) or C(.html) file.
      lifeboat_state:
        type: str
        description: V(absent) lifts the guard for the selection. The policy is removed with its last name. One
          of V(present), V(absent). Defaults to V(present).
      lifeboat_timeout:
        type: raw
        description: How many seconds to wait for any one thing, such as pods stopping or a PVC binding. A whole
          number. Defaults to V(300).
      lifeboat_warn_only:
        type: raw
        description: Let deletions in the selection through, with a warning. A run without it then has them refused.
          A boolean. Defaults to V(false).
