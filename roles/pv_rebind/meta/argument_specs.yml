---
# Written by `make specs` from the modules' documentation.
argument_specs:
  main:
    short_description: Retain, snapshot, repair and verify the selected claims
    description: Retain, snapshot, repair and verify the selected claims.
    options:
      lifeboat_after_repair:
        type: str
        description: A task file to run after the repair and before its verification.
      lifeboat_after_snapshot:
        type: str
        description: A task file to run once the snapshots' content is fixed, and also if they failed.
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
        description: A named PV whose PVC has been made again may put its disk in the place of the newer one. The
          Secrets that its pods use get the values of the newest checkpoint with that disk. The newer disk is kept,
          under a PV on Retain. If pods use the PVC, this needs C(lifeboat_allow_downtime) too. A boolean. Defaults
          to V(false).
      lifeboat_allow_restore:
        type: raw
        description: May restore a missing disk, with its pod's other disks and Secrets, losing what was written
          since. A boolean. Defaults to V(false).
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
        description: Restore from the newest checkpoint before this time, or this long ago, as in V(2026-03-01T14:30Z)
          or V(2d). A time without a zone is in UTC. A checkpoint's ID stands for its time.
      lifeboat_before_snapshot:
        type: str
        description: A task file to run after Retain and before the snapshots, as to quiesce a database.
      lifeboat_claims:
        type: list
        elements: str
        description: Select these PVCs, each as C(namespace/name), with their PVs.
      lifeboat_cloud:
        type: raw
        description: With V(false) no cloud is called, so there is no disk check, and no snapshot without C(lifeboat_snapshot_class).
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
      lifeboat_dead_nodes:
        type: list
        elements: str
        description: Nodes whose machines you know to be off. Each gets the out-of-service taint, which frees its
          disks. With no other selection, their PVCs are selected.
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
        description: Restore a PVC again from the snapshot that its present disk came from; restore named PVCs without
          the other disks of their pod; or leave a Secret as it is that other disks need. Also recover a Released
          PV that its provisioner has not let go of, when you know that the provisioner does not run. A boolean.
          Defaults to V(false).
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
      lifeboat_reclaim_policy:
        type: str
        description: The policy of a PV after its repair. V(original) puts the old one back once it is safely Bound.
          One of V(Retain), V(original). Defaults to V(Retain).
      lifeboat_recreate_namespace:
        type: raw
        description: Bring the C(lifeboat_namespaces) back if they are deleted, with each PVC on its own disk and
          the objects that were saved. One that is Terminating is saved first, and waited for. Nothing that has
          been made since is overwritten. A boolean. Defaults to V(false).
      lifeboat_report:
        type: str
        description: Also write the report to this C(.json), C(.md) or C(.html) file.
      lifeboat_selector:
        type: str
        description: Select by the labels of PVCs or PVs, in kubectl's syntax. With other selection options, it
          narrows what they select.
      lifeboat_snapshot:
        type: raw
        description: Snapshot disks before repairing them. A failed snapshot stops that PV's repair. A boolean.
          Defaults to V(true).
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
        description: Give the one selected PV to this PVC, as C(namespace/name). No data is copied.
      lifeboat_to_csi:
        type: raw
        description: Give each PV the form that the nodes' CSI driver serves, on the same disk. This converts in-tree
          EBS, Compute Engine and Azure PVs, converts between the two EBS drivers, and completes a Compute Engine
          handle that has no project. A boolean. Defaults to V(false).
      lifeboat_to_node:
        type: str
        description: Pin a local PV to this node, which has its data. Nothing is copied.
      lifeboat_to_zone:
        type: str
        description: Move each disk to this zone, by a snapshot. Give two, split by a comma, for a regional Google
          disk.
      lifeboat_volumes:
        type: list
        elements: str
        description: Select these PVs, with their PVCs.
      lifeboat_workloads:
        type: list
        elements: str
        description: Select the PVCs that these workloads use, each as C(namespace/kind/name).
