---
# Written by `make specs` from the modules' documentation.
argument_specs:
  main:
    short_description: Finish deleting stuck namespaces
    description: Finish deleting stuck namespaces.
    options:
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
      lifeboat_expect_cluster:
        type: str
        description: Refuse to run unless the context's name, the server's address or the uid of C(kube-system)
          is this.
      lifeboat_expect_plan:
        type: str
        description: The C(plan_id) that a run in check mode returned. The run is refused if its targets or steps
          now differ. What only adds safety does not wait for it, so Retain is set all the same, and C(protect)
          takes its snapshots.
      lifeboat_fix_cluster_blockers:
        type: raw
        description: May bypass a dead admission or conversion webhook until the run ends. May remove an APIService
          whose Service no longer exists, after saving it in the journal. A boolean. Defaults to V(false).
      lifeboat_force:
        type: raw
        description: May finish a deletion with content left or unchecked. What is orphaned is listed. May also
          remove finalizers that guard against data loss, but never from a PVC that a running pod uses. A boolean.
          Defaults to V(false).
      lifeboat_grace_seconds:
        type: raw
        description: How long an object may be Terminating before its finalizers count as abandoned, counted from
          its deletion. An object that a controller has written to within this time is left to that controller.
          A whole number. Defaults to V(30).
      lifeboat_journal_namespace:
        type: str
        description: The namespace that holds the journal and the leases. Every run on a cluster must use the same
          one. Defaults to V(lifeboat-system).
      lifeboat_keep_data:
        type: raw
        description: Set Retain on the PVs of PVCs that are about to go, and reserve each for its PVC's name. A
          boolean. Defaults to V(true).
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
        description: Namespaces that are Terminating, or that are gone and have left orphans. At most 1,000.
      lifeboat_report:
        type: str
        description: Also write the report to this C(.json), C(.md) or C(.html) file.
      lifeboat_timeout:
        type: raw
        description: How many seconds to wait for any one thing, such as pods stopping or a PVC binding. A whole
          number. Defaults to V(300).
