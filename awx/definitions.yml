---
# What setup.yml creates. Edit this file, or override a setting with -e.
awx_organization: Default
awx_prefix: lifeboat  # Starts each template's name. Use one prefix for each cluster's credential.
awx_playbook_folder: playbooks  # In the project.

# Each of these replaces what AWX has. While it is unset, what AWX has stays.
# awx_credentials: []  # Names of credentials that exist: one for Kubernetes, and one for each cloud.
# awx_extra_vars: {}  # For every template, such as lifeboat_hosts or lifeboat_cloud.
# awx_inventory: lifeboat  # Stays empty for a single cluster.
# awx_schedule: DTSTART:20250101T000000Z RRULE:FREQ=MINUTELY;INTERVAL=15
# awx_nightly: {lifeboat_namespaces: [shop], lifeboat_keep_last: 7}  # Turns the nightly snapshots on.
# awx_nightly_schedule: DTSTART:20250101T020000Z RRULE:FREQ=DAILY;INTERVAL=1

# AWX drops a variable that no question asks for. So each survey asks for all that its playbook takes, the usual
# ones first, except what chooses the cluster, a credential or a file. Those belong in awx_extra_vars.
awx_recover_survey:
  [namespaces, claims, volumes, recreate_namespace, allow_replace, allow_downtime, pause_managers, allow_restore,
   dead_nodes, snapshot, workloads, selector, all, snapshot_name, snapshot_class, snapshot_reuse_minutes,
   snapshot_timeout, cloud, to_zone, to_node, to_claim, to_csi, reclaim_policy, allow_managed, force, before,
   copy_image]
awx_end_of_every_survey: [expect_cluster, timeout, concurrency]

awx_job_templates:
  - name: diagnose
    description: Read only. What is wrong, how urgent it is, and the next command.
    playbook: diagnose
    survey: [namespaces, claims, volumes, workloads, selector, all, cloud, fail_on]
  - name: watch
    description: The scheduled diagnosis. Fails when it finds an incident.
    playbook: diagnose
    extra_vars:
      lifeboat_fail_on: error
  - name: protect
    description: Set Retain, and write checkpoints with snapshots. Stops pods only with consent, to copy files.
    playbook: protect
    survey:
      [namespaces, claims, volumes, snapshot_name, allow_replace, save_objects, workloads, selector, all, disks,
       snapshot, snapshot_class, snapshot_reuse_minutes, snapshot_timeout, cloud, keep_last, older_than,
       allow_downtime, pause_managers, allow_managed, copy_image, expect_plan]
  - name: nightly
    description: The scheduled checkpoints. Removes the unnamed ones, but for the newest lifeboat_keep_last.
    playbook: protect
    defaults:
      lifeboat_keep_last: 7
    keeps:
      [lifeboat_all, lifeboat_namespaces, lifeboat_claims, lifeboat_volumes, lifeboat_workloads, lifeboat_selector,
       lifeboat_keep_last, lifeboat_older_than, lifeboat_snapshot_class, lifeboat_save_objects]
    given: "{{ awx_nightly | default({}) }}"
  - name: recover
    description: Retain, snapshot, repair and verify.
    playbook: recover
    survey: "{{ awx_recover_survey + ['expect_plan'] }}"
  - name: restore
    description: Put claims onto new disks made from a snapshot.
    playbook: restore
    survey: >-
      {{ ['namespaces', 'claims', 'snapshot_name', 'before', 'allow_downtime', 'pause_managers']
         + awx_recover_survey + ['expect_plan'] }}
  - name: move
    description: Move claims to another zone, node, name or driver.
    playbook: move
    survey: >-
      {{ ['claims', 'volumes', 'to_zone', 'to_node', 'to_claim', 'to_csi', 'dead_nodes', 'allow_downtime', 'pause_managers']
         + awx_recover_survey + ['expect_plan'] }}
  - name: adopt
    description: Give the disks of a lost cluster their PVs and PVCs back.
    playbook: adopt
    survey:
      [namespaces, claims, from_cluster, disks, to_claim, allow_replace, allow_downtime, pause_managers, all,
       allow_managed, force, snapshot, expect_plan]
  - name: grow
    description: Enlarge PVCs, and the template of their StatefulSet. A disk cannot shrink again.
    playbook: grow
    survey:
      [namespaces, claims, workloads, size, pause_managers, volumes, selector, all, cloud, snapshot_timeout,
       allow_managed, expect_plan]
  - name: unstick
    description: Finish deleting stuck namespaces and CRDs.
    playbook: unstick
    survey: [namespaces, crds, keep_data, fix_cluster_blockers, volumes, grace_seconds, force, expect_plan]
  - name: teardown
    description: Delete namespaces in an order that works. Launches as a check unless you choose Run.
    playbook: teardown
    job_type: check
    survey:
      [namespaces, helm_releases, keep_data, fix_cluster_blockers, pause_managers, crds, grace_seconds, allow_managed,
       cloud, force, expect_plan]
  - name: rebuild
    description: Bring Helm releases back after a teardown, with their data, Secrets and history.
    playbook: rebuild
    survey:
      [helm_releases, namespaces, allow_downtime, pause_managers, fix_cluster_blockers, keep_secrets, snapshot_name,
       before, snapshot_class, snapshot_timeout, cloud, reclaim_policy, grace_seconds, allow_managed, force,
       copy_image, expect_plan]
  - name: reset
    description: Make namespaces identical to a checkpoint. It stops their pods without asking.
    playbook: reset
    survey:
      [namespaces, snapshot_name, keep_data, pause_managers, before, snapshot_class, snapshot_timeout, cloud,
       copy_image, grace_seconds, fix_cluster_blockers, allow_managed, force, expect_plan]
  - name: guard
    description: Have the API server refuse to delete what holds data, or lift that.
    playbook: guard
    survey: [namespaces, crds, guard_state, warn_only, all, expect_plan]
  - name: rollback
    description: Put back what an operation changed.
    playbook: rollback
    survey:
      [operation, rollback_state, allow_downtime, pause_managers, namespaces, snapshot_name, older_than, cloud,
       snapshot_timeout, allow_managed, copy_image, expect_plan]
  # The workflow's own templates take their variables from its survey.
  - name: workflow diagnose
    description: A step of the workflow.
    playbook: diagnose
  - name: workflow plan
    description: A step of the workflow. Publishes lifeboat_expect_plan.
    playbook: recover
    job_type: check
  - name: workflow recover
    description: A step of the workflow. Refuses any plan but the approved one.
    playbook: recover
    extra_vars:
      lifeboat_expect_plan: none  # The plan step's artifact replaces this. Without it, nothing is repaired.

awx_workflow:
  - identifier: diagnose
    template: workflow diagnose
    then: [plan]
  - identifier: plan
    template: workflow plan
    then: [approval]
  - identifier: approval
    approval:
      name: Approve the plan
      description: Read the output of the plan step. Volumes are not protected until the recover step runs.
      timeout: 3600
    then: [recover]
  - identifier: recover
    template: workflow recover

# Only a question that says so is required: AWX does not apply the default of a required one.
# A default wins over awx_extra_vars.
awx_questions:
  namespaces:
    variable: lifeboat_namespaces
    question_name: Namespaces
    question_description: One on each line, or with commas.
    type: textarea
    max: 65536
  claims:
    variable: lifeboat_claims
    question_name: Claims
    question_description: Each as namespace/name.
    type: textarea
    max: 65536
  volumes:
    variable: lifeboat_volumes
    question_name: Volumes
    question_description: Names of PersistentVolumes.
    type: textarea
    max: 65536
  workloads:
    variable: lifeboat_workloads
    question_name: Workloads
    question_description: Each as namespace/kind/name, such as shop/statefulset/db.
    type: textarea
    max: 65536
  size:
    variable: lifeboat_size
    question_name: Size
    question_description: The size that each PVC is to reach, with its unit, such as 200Gi.
    type: text
    max: 64
    required: true
  helm_releases:
    variable: lifeboat_helm_releases
    question_name: Helm releases
    question_description: Each as namespace/name.
    type: textarea
    max: 65536
  crds:
    variable: lifeboat_crds
    question_name: CRDs
    question_description: Full names, such as widgets.example.com.
    type: textarea
    max: 65536
  allow_downtime:
    variable: lifeboat_allow_downtime
    question_name: Allow downtime
    question_description: Pods that use a claim may be stopped and started again.
    type: multiplechoice
    choices: ["no", "yes"]
    default: "no"
  pause_managers:
    variable: lifeboat_pause_managers
    question_name: Pause managers
    question_description: The Argo CD, Flux, KEDA or operator objects above a workload may be paused and resumed.
    type: multiplechoice
    choices: ["no", "yes"]
    default: "no"
  allow_restore:
    variable: lifeboat_allow_restore
    question_name: Allow restore
    question_description: A missing disk may be replaced from its newest snapshot. Later writes are lost.
    type: multiplechoice
    choices: ["no", "yes"]
    default: "no"
  snapshot:
    variable: lifeboat_snapshot
    question_name: Take snapshots
    question_description: Snapshot cloud disks before anything can change them.
    type: multiplechoice
    choices: ["no", "yes"]
    default: "yes"
  snapshot_name:
    variable: lifeboat_snapshot_name
    question_name: Checkpoint
    question_description: The name to give a new checkpoint, or the name or ID of the one to use.
    type: text
    max: 1024
  to_zone:
    variable: lifeboat_to_zone
    question_name: To zone
    question_description: The zone to move the disks to.
    type: text
    max: 1024
  to_node:
    variable: lifeboat_to_node
    question_name: To node
    question_description: The node that has a local PV's data now. Nothing is copied.
    type: text
    max: 1024
  dead_nodes:
    variable: lifeboat_dead_nodes
    question_name: Dead nodes
    question_description: Only nodes whose machines you know to be off. Their pods are removed and their disks freed.
    type: textarea
    max: 65536
  to_claim:
    variable: lifeboat_to_claim
    question_name: To claim
    question_description: The claim's new name, as namespace/name.
    type: text
    max: 1024
  to_csi:
    variable: lifeboat_to_csi
    question_name: To CSI
    question_description: Rewrite in-tree volumes for their CSI driver.
    type: multiplechoice
    choices: ["no", "yes"]
    default: "no"
  from_cluster:
    variable: lifeboat_from_cluster
    question_name: From cluster
    question_description: The name of the cluster that the disks belonged to.
    type: text
    max: 1024
  disks:
    variable: lifeboat_disks
    question_name: Disks
    question_description: The cloud's IDs of disks, in place of namespaces and claims.
    type: textarea
    max: 65536
  recreate_namespace:
    variable: lifeboat_recreate_namespace
    question_name: Re-create namespaces
    question_description: A named namespace that was deleted is brought back, with what was saved of it.
    type: multiplechoice
    choices: ["no", "yes"]
    default: "no"
  save_objects:
    variable: lifeboat_save_objects
    question_name: Save objects
    question_description: >-
      With no answer, a checkpoint has the Secrets and other objects that the account may save. yes fails on what is
      missing, and no leaves them out.
    type: multiplechoice
    choices: ["no", "yes"]
  allow_replace:
    variable: lifeboat_allow_replace
    question_name: Allow replace
    question_description: >-
      An old disk may take the place of the newer one that its PVC runs on, or a new checkpoint a name that is in use.
      What is replaced is kept.
    type: multiplechoice
    choices: ["no", "yes"]
    default: "no"
  keep_data:
    variable: lifeboat_keep_data
    question_name: Keep data
    question_description: Keep volumes, each reserved for its claim's name.
    type: multiplechoice
    choices: ["no", "yes"]
    default: "yes"
  fix_cluster_blockers:
    variable: lifeboat_fix_cluster_blockers
    question_name: Fix cluster blockers
    question_description: A dead webhook or APIService may be bypassed or removed.
    type: multiplechoice
    choices: ["no", "yes"]
    default: "no"
  guard_state:
    variable: lifeboat_state
    question_name: State
    question_description: present guards the selection, and absent lifts the guard for it.
    type: multiplechoice
    choices: [present, absent]
    default: present
  warn_only:
    variable: lifeboat_warn_only
    question_name: Warn only
    question_description: Deletions go through, with a warning.
    type: multiplechoice
    choices: ["no", "yes"]
    default: "no"
  operation:
    variable: lifeboat_operation
    question_name: Operation
    question_description: Its id, from the report of the run.
    type: text
    max: 1024
  expect_cluster:
    variable: lifeboat_expect_cluster
    question_name: Expected cluster
    question_description: Refuse unless the server's address or the uid of kube-system is this.
    type: text
    max: 1024
  expect_plan:
    variable: lifeboat_expect_plan
    question_name: Expected plan
    question_description: The plan_id that a check gave. Any other plan is refused.
    type: text
    max: 1024
  rollback_state:
    variable: lifeboat_state
    question_name: State
    question_description: Unless chosen, the operation is undone, or with none the journal is listed.
    type: multiplechoice
    choices: [listed, finished, undone, abandoned, pruned, discarded]
  selector:
    variable: lifeboat_selector
    question_name: Selector
    question_description: Labels of PVCs or PVs, in kubectl's syntax. It narrows the other answers.
    type: text
    max: 1024
  all:
    variable: lifeboat_all
    question_name: All
    question_description: Select the whole cluster.
    type: multiplechoice
    choices: ["no", "yes"]
  cloud:
    variable: lifeboat_cloud
    question_name: Call the cloud
    question_description: With no, disks are not checked, and a snapshot needs a snapshot class.
    type: multiplechoice
    choices: ["no", "yes"]
  snapshot_class:
    variable: lifeboat_snapshot_class
    question_name: Snapshot class
    question_description: The VolumeSnapshotClass, if not the driver's default.
    type: text
    max: 1024
  copy_image:
    variable: lifeboat_copy_image
    question_name: Copy image
    question_description: The image of the pod that copies the files of hostPath, local and NFS PVs.
    type: text
    max: 1024
  snapshot_reuse_minutes:
    variable: lifeboat_snapshot_reuse_minutes
    question_name: Reuse snapshots
    question_description: A snapshot serves if it is at most this many minutes old.
    type: integer
    min: 0
    max: 525600
  snapshot_timeout:
    variable: lifeboat_snapshot_timeout
    question_name: Snapshot timeout
    question_description: Seconds to wait for a snapshot, or for a disk made from one.
    type: integer
    min: 1
    max: 604800
  keep_last:
    variable: lifeboat_keep_last
    question_name: Keep last
    question_description: Remove each namespace's unnamed checkpoints and their snapshots, but for this many.
    type: integer
    min: 1
    max: 10000
  older_than:
    variable: lifeboat_older_than
    question_name: Older than
    question_description: Remove the unnamed checkpoints, or prune the operations, older than this, such as 30d.
    type: text
    max: 1024
  before:
    variable: lifeboat_before
    question_name: Before
    question_description: Use the newest checkpoint before this time, or this long ago, such as 2026-03-01T14:30Z or 2d.
    type: text
    max: 1024
  keep_secrets:
    variable: lifeboat_keep_secrets
    question_name: Keep Secrets
    question_description: >-
      Where a manifest changes a Secret over kept disks, yes keeps the earlier values and no takes the manifest's.
      With no answer, that rebuild is refused.
    type: multiplechoice
    choices: ["no", "yes"]
  reclaim_policy:
    variable: lifeboat_reclaim_policy
    question_name: Reclaim policy
    question_description: original puts a PV's old policy back once it is Bound.
    type: multiplechoice
    choices: [Retain, original]
  grace_seconds:
    variable: lifeboat_grace_seconds
    question_name: Grace
    question_description: Seconds that an object may be Terminating before its finalizers count as abandoned.
    type: integer
    min: 0
    max: 604800
  fail_on:
    variable: lifeboat_fail_on
    question_name: Fail on
    question_description: Fail on a finding of this severity or a higher one.
    type: multiplechoice
    choices: [critical, error, warning, advice]
  allow_managed:
    variable: lifeboat_allow_managed
    question_name: Allow managed
    question_description: Go on although a manager is not known to be paused. Pause it yourself first.
    type: multiplechoice
    choices: ["no", "yes"]
  force:
    variable: lifeboat_force
    question_name: Force
    question_description: Only when a refusal names it, and you know what the cluster cannot show.
    type: multiplechoice
    choices: ["no", "yes"]
  timeout:
    variable: lifeboat_timeout
    question_name: Timeout
    question_description: Seconds to wait for any one thing.
    type: integer
    min: 1
    max: 604800
  concurrency:
    variable: lifeboat_concurrency
    question_name: Concurrency
    question_description: How many targets to work on at once.
    type: integer
    min: 1
    max: 128
