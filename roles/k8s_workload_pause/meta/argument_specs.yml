---
# Written by `make specs` from the modules' documentation.
argument_specs:
  main:
    short_description: Stop the users of claims, or resume them as they were
    description: Stop the users of claims, or resume them as they were.
    options:
      lifeboat_all:
        type: raw
        description: Select every PVC and PV of the cluster. A boolean. Defaults to V(false).
      lifeboat_allow_managed:
        type: raw
        description: May go on although a manager is not known to be paused. Pause it yourself first. A boolean.
          Defaults to V(false).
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
      lifeboat_operators:
        type: raw
        description: What is to be known of operators that are not built in, by kind and API group, such as C(Database.example.com).
          C(pause) is a merge patch, which may come with C(proof), C(label) and C(stops_pods). C(identity), C(before_deletion)
          and C(pvc_annotations) say what its data needs.
      lifeboat_pause_managers:
        type: raw
        description: May pause the Argo CD, Flux, KEDA or operator objects above a workload, and resumes them. A
          boolean. Defaults to V(false).
      lifeboat_report:
        type: str
        description: Also write the report to this C(.json), C(.md) or C(.html) file.
      lifeboat_selector:
        type: str
        description: Select by the labels of PVCs or PVs, in kubectl's syntax. With other selection options, it
          narrows what they select.
      lifeboat_state:
        type: str
        description: Whether the users of the selected PVCs are stopped or run. One of V(paused), V(resumed). Defaults
          to V(paused).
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
