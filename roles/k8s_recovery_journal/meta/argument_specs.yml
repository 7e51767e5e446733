---
# Written by `make specs` from the modules' documentation.
argument_specs:
  main:
    short_description: List, finish, undo or prune journalled operations
    description: List, finish, undo or prune journalled operations.
    options:
      lifeboat_allow_downtime:
        type: raw
        description: May stop and restart the pods that use a PVC, and delete finished pods that hold it. A boolean.
          Defaults to V(false).
      lifeboat_allow_managed:
        type: raw
        description: May go on although a manager is not known to be paused. Pause it yourself first. A boolean.
          Defaults to V(false).
      lifeboat_aws:
        type: raw
        description: How to reach EBS. The keys are those of C(amazon.aws). Without credentials, boto3's default
          chain is used.
      lifeboat_azure:
        type: raw
        description: How to reach Azure. The keys are those of C(azure.azcollection). Without credentials, C(~/.azure/credentials)
          and then the SDK's default chain are used.
      lifeboat_cloud:
        type: raw
        description: With V(false) no cloud is called, so a previous disk is not checked before it is used again.
          A boolean. Defaults to V(true).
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
      lifeboat_copy_image:
        type: str
        description: The image of the pod that copies the files of a hostPath, local or NFS PV. It needs C(sh) and
          GNU's tar, coreutils and findutils. Unless set, that is the image which made the copy, and for a new one
          C(debian:12-slim).
      lifeboat_expect_cluster:
        type: str
        description: Refuse to run unless the context's name, the server's address or the uid of C(kube-system)
          is this.
      lifeboat_expect_plan:
        type: str
        description: The C(plan_id) that a run in check mode returned. The run is refused if its targets or steps
          now differ. What only adds safety does not wait for it, so Retain is set all the same, and C(protect)
          takes its snapshots.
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
        description: With C(lifeboat_state=discarded), the namespaces whose checkpoints go.
      lifeboat_older_than:
        type: str
        description: Prune the operations older than this, such as V(90m), V(12h) or V(30d). Unfinished ones are
          kept, and so are those that concern a Lost PVC.
      lifeboat_operation:
        type: str
        description: The id of an operation, as the list and each run's report give it.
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
      lifeboat_snapshot_name:
        type: str
        description: With C(lifeboat_state=discarded), the name or ID of the one checkpoint that goes.
      lifeboat_snapshot_timeout:
        type: raw
        description: How many seconds to wait for snapshots to complete, or for a disk to be made from one. A whole
          number. Defaults to V(3600).
      lifeboat_state:
        type: str
        description: What to do. Without it, C(lifeboat_operation) is undone if it is set, and otherwise the journal
          is listed. V(abandoned) closes an unfinished operation that you have dealt with by hand, and changes nothing
          else. V(discarded) removes the checkpoints of the C(lifeboat_namespaces). Those with a snapshot, or with
          the last copy of a Secret that data may need, go only with C(lifeboat_expect_plan), and their snapshots
          with them. One of V(listed), V(finished), V(undone), V(abandoned), V(pruned), V(discarded).
      lifeboat_tags:
        type: raw
        description: Up to 30 tags for every snapshot and disk that the run makes. On Google Cloud they become labels,
          in lower case and with C(_) for what a label may not hold.
      lifeboat_timeout:
        type: raw
        description: How many seconds to wait for any one thing, such as pods stopping or a PVC binding. A whole
          number. Defaults to V(300).
