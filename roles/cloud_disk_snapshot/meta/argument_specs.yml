---
# Written by `make specs` from the modules' documentation.
argument_specs:
  main:
    short_description: Take, list or delete snapshots of the cloud disks behind volumes
    description: Take, list or delete snapshots of the cloud disks behind volumes.
    options:
      lifeboat_all:
        type: raw
        description: Select every PVC and PV of the cluster. A boolean. Defaults to V(false).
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
        description: Let a new checkpoint take a C(lifeboat_snapshot_name) that is in use. The old one stays, without
          it. A boolean. Defaults to V(false).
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
        description: Select these PVCs, each as C(namespace/name), with their PVs.
      lifeboat_cloud:
        type: raw
        description: If false, no cloud is called, and no snapshot is taken unless C(lifeboat_snapshot_class) is
          given. A boolean. Defaults to V(true).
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
      lifeboat_disks:
        type: list
        elements: str
        description: Disks by ID, in place of a selection. No cluster is needed then. Each is a CSI handle, C(aws://ZONE/vol-ID),
          an EBS volume's ARN or a Compute Engine self link.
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
      lifeboat_keep_last:
        type: raw
        description: Once a namespace's new checkpoint is whole, remove its unnamed ones but for this many. With
          C(lifeboat_older_than) too, a checkpoint stays if either keeps it. A whole number.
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
      lifeboat_older_than:
        type: str
        description: Once a namespace's new checkpoint is whole, remove its unnamed ones that are older than this,
          such as V(12h) or V(30d), with their snapshots. A disk keeps its last good snapshot, and its Secrets.
          Where snapshots are listed or deleted, only such older ones count.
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
      lifeboat_save_objects:
        type: raw
        description: By default, a checkpoint has the namespace's Secrets and other objects as far as the account
          may save them, and says what it lacks. V(true) fails on what is missing, and V(false) leaves them out.
          A namespace may have 5,000 objects and 32 MiB. A boolean.
      lifeboat_selector:
        type: str
        description: Select by the labels of PVCs or PVs, in kubectl's syntax. With other selection options, it
          narrows what they select.
      lifeboat_snapshot:
        type: raw
        description: If false, no snapshot is taken, which leaves C(retain) and checkpoints without snapshots. A
          boolean. Defaults to V(true).
      lifeboat_snapshot_class:
        type: str
        description: The VolumeSnapshotClass for its driver's PVs. Unless set, that is the driver's default, else
          its only one. Naming a cloud driver's class sends that cloud's disks through VolumeSnapshots too, with
          no cloud credentials.
      lifeboat_snapshot_name:
        type: str
        description: A name to give the snapshots, or to find them by. Any text up to 128 characters; letter case
          does not matter. A name means one checkpoint of a namespace. To find one, its ID works too, and so does
          a snapshot's.
      lifeboat_snapshot_reuse_minutes:
        type: raw
        description: A snapshot or checkpoint of the same disks serves if it is at most this old. V(0) reuses none.
          A checkpoint without a name serves only while its Secrets and objects are unchanged too. A whole number.
          Defaults to V(15).
      lifeboat_snapshot_timeout:
        type: raw
        description: How many seconds to wait for snapshots to complete, or for a disk to be made from one. A whole
          number. Defaults to V(3600).
      lifeboat_state:
        type: str
        description: V(list) returns the snapshots of the disks, whoever made them, and ours of the PVCs' earlier
          disks. V(absent) deletes those of them that this collection made and that are called C(lifeboat_snapshot_name),
          with their checkpoint. Without a name, it removes the unnamed checkpoints that C(lifeboat_older_than)
          and C(lifeboat_keep_last) let go, but keeps the last snapshot of a missing disk, and any that an unfinished
          run needs. One of V(present), V(list), V(absent). Defaults to V(present).
      lifeboat_tags:
        type: raw
        description: Up to 30 tags for every snapshot and disk that the run makes. On Google Cloud they become labels,
          in lower case and with C(_) for what a label may not hold.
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
