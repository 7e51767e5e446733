---
# Written by `make specs` from the modules' documentation.
argument_specs:
  main:
    short_description: Set volumes to Retain, or put their original policy back
    description: Set volumes to Retain, or put their original policy back.
    options:
      lifeboat_all:
        type: raw
        description: Select every PVC and PV of the cluster. A boolean. Defaults to V(false).
      lifeboat_claims:
        type: list
        elements: str
        description: Select these PVCs, each as C(namespace/name), with their PVs.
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
        description: Select the PVCs of these namespaces, with their PVs.
      lifeboat_reclaim_policy:
        type: str
        description: V(original) puts back the policy that this collection replaced, on PVs that are safely Bound.
          One of V(Retain), V(original). Defaults to V(Retain).
      lifeboat_report:
        type: str
        description: Also write the report to this C(.json), C(.md) or C(.html) file.
      lifeboat_save_objects:
        type: raw
        description: Also write a checkpoint of each selected namespace, with its Secrets and other objects, and
          fail on what cannot be saved. M(lifeboat.k8s.pv_rebind) can then bring a namespace back after it has gone.
          A namespace may have 5,000 objects and 32 MiB. A boolean.
      lifeboat_selector:
        type: str
        description: Select by the labels of PVCs or PVs, in kubectl's syntax. With other selection options, it
          narrows what they select.
      lifeboat_timeout:
        type: raw
        description: How many seconds to wait for any one thing, such as pods stopping or a PVC binding. A whole
          number. Defaults to V(300).
      lifeboat_volumes:
        type: list
        elements: str
        description: Select these PVs, with their PVCs.
      lifeboat_workloads:
        type: list
        elements: str
        description: Select the PVCs that these workloads use, each as C(namespace/kind/name).
