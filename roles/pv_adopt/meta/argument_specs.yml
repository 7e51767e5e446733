---
# Written by `make specs` from the modules' documentation.
argument_specs:
  main:
    short_description: Give cloud disks that have no PV their PV and PVC back
    description: Give cloud disks that have no PV their PV and PVC back.
    options:
      lifeboat_all:
        type: raw
        description: Adopt every disk that was made for a PVC. Narrow it with C(lifeboat_from_cluster). A boolean.
          Defaults to V(false).
      lifeboat_allow_downtime:
        type: raw
        description: May stop and restart the pods that use a PVC, and delete finished pods that hold it. A boolean.
          Defaults to V(false).
      lifeboat_allow_managed:
        type: raw
        description: May go on although a manager is not known to be paused. Pause it yourself first. A boolean.
          Defaults to V(false).
      lifeboat_allow_replace:
        type: raw
        description: A disk may take the place of the newer one that its PVC runs on. The newer disk is kept, under
          a PV on Retain. If pods use the PVC, this needs C(lifeboat_allow_downtime) too. A boolean. Defaults to
          V(false).
      lifeboat_aws:
        type: raw
        description: How to reach EBS. The keys are those of C(amazon.aws). Without credentials, boto3's default
          chain is used.
      lifeboat_azure:
        type: raw
        description: How to reach Azure. The keys are those of C(azure.azcollection). Without credentials, C(~/.azure/credentials)
          and then the SDK's default chain are used.
      lifeboat_claims:
        type: list
        elements: str
        description: Adopt the disks that were made for these PVCs, each as C(namespace/name).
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
      lifeboat_disks:
        type: list
        elements: str
        description: Adopt these disks, by their cloud IDs, in place of a selection.
      lifeboat_expect_cluster:
        type: str
        description: Refuse to run unless the context's name, the server's address or the uid of C(kube-system)
          is this.
      lifeboat_expect_plan:
        type: str
        description: The C(plan_id) that a run in check mode returned. The run is refused if its targets or steps
          now differ. What only adds safety does not wait for it, so Retain is set all the same, and C(protect)
          takes its snapshots.
      lifeboat_force:
        type: raw
        description: Adopt a disk that no node can reach now, as before an autoscaler adds one, or before a move.
          A boolean. Defaults to V(false).
      lifeboat_from_cluster:
        type: str
        description: Only disks of this cluster, by its name in the disks' tags or labels. On Azure, the AKS cluster's
          name or the disks' resource group.
      lifeboat_gcp:
        type: raw
        description: How to reach Compute Engine. The keys are those of C(google.cloud). Without credentials, Application
          Default Credentials are used.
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
        description: Adopt the disks that were made for PVCs of these namespaces.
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
      lifeboat_snapshot:
        type: raw
        description: Snapshot a disk whose volume mode is a guess, before a pod can format it. A failed snapshot
          stops its adoption. A boolean. Defaults to V(true).
      lifeboat_tags:
        type: raw
        description: Up to 30 tags for every snapshot and disk that the run makes. On Google Cloud they become labels,
          in lower case and with C(_) for what a label may not hold.
      lifeboat_timeout:
        type: raw
        description: How many seconds to wait for any one thing, such as pods stopping or a PVC binding. A whole
          number. Defaults to V(300).
      lifeboat_to_claim:
        type: str
        description: The PVC for the one disk in C(lifeboat_disks), as C(namespace/name). A disk without marks needs
          it.
