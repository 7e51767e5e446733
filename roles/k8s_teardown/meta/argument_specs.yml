---
# Written by `make specs` from the modules' documentation.
argument_specs:
  main:
    short_description: Delete a set of manifests in an order that does not hang
    description: Delete a set of manifests in an order that does not hang.
    options:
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
        description: Whether a cloud may be asked, with C(lifeboat_keep_data=false), if the erased disks have snapshots.
          If it is not asked or does not answer, the checkpoint with their Secrets stays. A boolean. Defaults to
          V(true).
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
        description: CRDs to delete, by their full names. Their namespaced resources must be in the selection.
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
      lifeboat_gcp:
        type: raw
        description: How to reach Compute Engine. The keys are those of C(google.cloud). Without credentials, Application
          Default Credentials are used.
      lifeboat_grace_seconds:
        type: raw
        description: How long an object may be Terminating before its finalizers count as abandoned, counted from
          its deletion. An object that a controller has written to within this time is left to that controller.
          A whole number. Defaults to V(30).
      lifeboat_helm_releases:
        type: list
        elements: str
        description: Helm 3 or 4 releases, as C(namespace/name), each with the objects of its last revision and
          its history. They are read from Helm's Secrets, or from the copies that a teardown saved. No C(helm) program
          is needed.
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
      lifeboat_manifests:
        type: list
        elements: str
        description: YAML or JSON files, folders of them (with their subfolders), and kustomize folders, which need
          C(kustomize) or C(kubectl) on the PATH. At most 32 MiB and 5,000 objects. An entry that starts with C(!)
          leaves a file or subfolder out, and may have wildcards. A relative path starts from the folder where C(ansible-playbook)
          was run, else from your playbook's folder.
      lifeboat_namespaces:
        type: list
        elements: str
        description: Namespaces to delete, with all that they hold. If there is just one, it is also where objects
          without a namespace are, rather than the context's namespace.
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
      lifeboat_tags:
        type: raw
        description: Up to 30 tags for every snapshot and disk that the run makes. On Google Cloud they become labels,
          in lower case and with C(_) for what a label may not hold.
      lifeboat_timeout:
        type: raw
        description: How many seconds to wait for any one thing, such as pods stopping or a PVC binding. A whole
          number. Defaults to V(300).
