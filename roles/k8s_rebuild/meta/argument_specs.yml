---
# Written by `make specs` from the modules' documentation.
argument_specs:
  main:
    short_description: Apply a set of manifests in a working order
    description: Apply a set of manifests in a working order.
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
      lifeboat_before:
        type: str
        description: Read the newest checkpoint before this time, or this long ago, as in V(2026-03-01T14:30Z) or
          V(2d). Without C(lifeboat_snapshot_name), the kept disks stay as they are, and only Secrets and Helm releases
          are of that time.
      lifeboat_cloud:
        type: raw
        description: Whether a cloud may be called, to check the kept disks. Only C(lifeboat_snapshot_name) needs
          one. A boolean. Defaults to V(true).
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
      lifeboat_fix_cluster_blockers:
        type: raw
        description: To finish an earlier deletion, may bypass a dead webhook or remove a dead APIService of others.
          A boolean. Defaults to V(false).
      lifeboat_force:
        type: raw
        description: May finish an earlier deletion with content left or unchecked; what is orphaned is listed.
          Also starts a PVC empty whose kept PV has been deleted. A boolean. Defaults to V(false).
      lifeboat_gcp:
        type: raw
        description: How to reach Compute Engine. The keys are those of C(google.cloud). Without credentials, Application
          Default Credentials are used.
      lifeboat_grace_seconds:
        type: raw
        description: How long an object may be Terminating before its finalizers count as abandoned. Also how long
          operators get to become ready before their resources are applied all the same. A whole number. Defaults
          to V(30).
      lifeboat_helm_releases:
        type: list
        elements: str
        description: Helm 3 or 4 releases, as C(namespace/name), each with the objects of its last revision and
          its history. They are read from Helm's Secrets, or from a checkpoint. No C(helm) program is needed.
      lifeboat_journal_namespace:
        type: str
        description: The namespace that holds the journal and the leases. Every run on a cluster must use the same
          one. Defaults to V(lifeboat-system).
      lifeboat_keep_secrets:
        type: raw
        description: Where a manifest has other values for a Secret than its disks were written with, V(true) takes
          the earlier values and V(false) the manifest's. If it is unset, such a rebuild is refused. With C(lifeboat_snapshot_name),
          unset means V(true). A Secret of C(lifeboat_helm_releases) always keeps its values. A boolean.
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
        description: Namespaces to create, besides those of the manifests. If there is just one, it is also where
          objects without a namespace go, rather than the context's namespace.
      lifeboat_operators:
        type: raw
        description: What is to be known of operators that are not built in, by kind and API group, such as C(Database.example.com).
          C(pause) is a merge patch, which may come with C(proof), C(label) and C(stops_pods). C(identity), C(before_deletion)
          and C(pvc_annotations) say what its data needs.
      lifeboat_pause_managers:
        type: raw
        description: May pause the Argo CD, Flux, KEDA or operator objects above a workload, and resumes them. A
          boolean. Defaults to V(false).
      lifeboat_reclaim_policy:
        type: str
        description: V(original) takes the kept PVs off Retain again, once they are Bound. One of V(Retain), V(original).
          Defaults to V(Retain).
      lifeboat_report:
        type: str
        description: Also write the report to this C(.json), C(.md) or C(.html) file.
      lifeboat_snapshot_class:
        type: str
        description: The VolumeSnapshotClass for its driver's PVs. Unless set, that is the driver's default, else
          its only one. Naming a cloud driver's class sends that cloud's disks through VolumeSnapshots too, with
          no cloud credentials.
      lifeboat_snapshot_name:
        type: str
        description: The name or ID of a checkpoint, whose snapshots, Secrets and Helm revision come back. For a
          single PVC, it may be the ID of any snapshot. Each PVC gets a new disk, and its earlier disk is kept.
          The PVCs must not exist yet, so tear down first.
      lifeboat_snapshot_timeout:
        type: raw
        description: How many seconds to wait for snapshots to complete, or for a disk to be made from one. A whole
          number. Defaults to V(3600).
      lifeboat_tags:
        type: raw
        description: Up to 30 tags for every snapshot and disk that the run makes. On Google Cloud they become labels,
          in lower case and with C(_) for what a label may not hold.
      lifeboat_timeout:
        type: raw
        description: How many seconds to wait for any one thing, such as pods stopping or a PVC binding. A whole
          number. Defaults to V(300).
