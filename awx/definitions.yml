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

awx_recover_survey:
  [namespaces, claims, volumes, recreate_namespace, allow_replace, allow_downtime, pause_managers, allow_restore,
   dead_nodes, snapshot, expect_cluster]

awx_job_templates:
  - name: diagnose
    description: Read only. What is wrong, how urgent it is, and the next command.
    playbook: diagnose
    survey: [namespaces, claims, volumes, expect_cluster]
  - name: watch
    description: The scheduled diagnosis. Fails when it finds an incident.
    playbook: diagnose
    extra_vars:
      lifeboat_fail_on: error
  - name: protect
    description: Set Retain and take snapshots. Stops nothing.
    playbook: protect
    survey: [namespaces, claims, volumes, snapshot_name, save_objects, expect_cluster]
  - name: nightly
    description: The scheduled snapshots. Deletes each disk's unnamed ones, but for the newest lifeboat_keep_last.
    playbook: protect
    defaults:
      lifeboat_keep_last: 7
    keeps:
      [lifeboat_all, lifeboat_namespaces, lifeboat_claims, lifeboat_volumes, lifeboat_workloads, lifeboat_selector,
       lifeboat_keep_last, lifeboat_older_than, lifeboat_snapshot_class]
    given: "{{ awx_nightly | default({}) }}"
  - name: recover
    description: Retain, snapshot, repair and verify.
    playbook: recover
    survey: "{{ awx_recover_survey }}"
  - name: restore
    description: Put claims onto new disks made from a snapshot.
    playbook: restore
    survey: [namespaces, claims, snapshot_name, allow_downtime, pause_managers, expect_cluster]
  - name: move
    description: Move claims to another zone, node, name or driver.
    playbook: move
    survey:
      [claims, volumes, to_zone, to_node, to_claim, to_csi, dead_nodes, allow_downtime, pause_managers, expect_cluster]
  - name: adopt
    description: Give the disks of a lost cluster their PVs and PVCs back.
    playbook: adopt
    survey:
      [namespaces, claims, from_cluster, disks, to_claim, allow_replace, allow_downtime, pause_managers, expect_cluster]
  - name: grow
    description: Enlarge PVCs, and the template of their StatefulSet. A disk cannot shrink again.
    playbook: grow
    survey: [namespaces, claims, workloads, size, pause_managers, expect_cluster]
  - name: unstick
    description: Finish deleting stuck namespaces and CRDs.
    playbook: unstick
    survey: [namespaces, crds, keep_data, fix_cluster_blockers, expect_cluster]
  - name: teardown
    description: Delete namespaces in an order that works. Launches as a check unless you choose Run.
    playbook: teardown
    job_type: check
    survey: [namespaces, helm_releases, keep_data, fix_cluster_blockers, pause_managers, expect_cluster]
  - name: rebuild
    description: Bring Helm releases back after a teardown, with their data, Secrets and history.
    playbook: rebuild
    survey: [helm_releases, namespaces, expect_cluster]
  - name: guard
    description: Have the API server refuse to delete what holds data, or lift that.
    playbook: guard
    survey: [namespaces, crds, guard_state, warn_only, expect_cluster]
  - name: rollback
    description: Put back what an operation changed.
    playbook: rollback
    survey: [operation, expect_cluster]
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

awx_questions:
  namespaces:
    variable: lifeboat_namespaces
    question_name: Namespaces
    question_description: One on each line, or with commas.
    type: textarea
    max: 65536
    required: false
  claims:
    variable: lifeboat_claims
    question_name: Claims
    question_description: Each as namespace/name.
    type: textarea
    max: 65536
    required: false
  volumes:
    variable: lifeboat_volumes
    question_name: Volumes
    question_description: Names of PersistentVolumes.
    type: textarea
    max: 65536
    required: false
  workloads:
    variable: lifeboat_workloads
    question_name: Workloads
    question_description: Each as namespace/kind/name, such as shop/statefulset/db.
    type: textarea
    max: 65536
    required: false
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
    required: false
  crds:
    variable: lifeboat_crds
    question_name: CRDs
    question_description: Full names, such as widgets.example.com.
    type: textarea
    max: 65536
    required: false
  allow_downtime:
    variable: lifeboat_allow_downtime
    question_name: Allow downtime
    question_description: Pods that use a claim may be stopped and started again.
    type: multiplechoice
    choices: ["no", "yes"]
    default: "no"
    required: true
  pause_managers:
    variable: lifeboat_pause_managers
    question_name: Pause managers
    question_description: The Argo CD, Flux, KEDA or operator objects above a workload may be paused and resumed.
    type: multiplechoice
    choices: ["no", "yes"]
    default: "no"
    required: true
  allow_restore:
    variable: lifeboat_allow_restore
    question_name: Allow restore
    question_description: A missing disk may be replaced from its newest snapshot. Later writes are lost.
    type: multiplechoice
    choices: ["no", "yes"]
    default: "no"
    required: true
  snapshot:
    variable: lifeboat_snapshot
    question_name: Take snapshots
    question_description: Snapshot cloud disks before repairing them.
    type: multiplechoice
    choices: ["no", "yes"]
    default: "yes"
    required: true
  snapshot_name:
    variable: lifeboat_snapshot_name
    question_name: Snapshot name
    question_description: A name to give, or to restore from.
    type: text
    max: 1024
    required: false
  to_zone:
    variable: lifeboat_to_zone
    question_name: To zone
    question_description: The zone to move the disks to.
    type: text
    max: 1024
    required: false
  to_node:
    variable: lifeboat_to_node
    question_name: To node
    question_description: The node that has a local PV's data now. Nothing is copied.
    type: text
    max: 1024
    required: false
  dead_nodes:
    variable: lifeboat_dead_nodes
    question_name: Dead nodes
    question_description: Only nodes whose machines you know to be off. Their pods are removed and their disks freed.
    type: textarea
    max: 65536
    required: false
  to_claim:
    variable: lifeboat_to_claim
    question_name: To claim
    question_description: The claim's new name, as namespace/name.
    type: text
    max: 1024
    required: false
  to_csi:
    variable: lifeboat_to_csi
    question_name: To CSI
    question_description: Rewrite in-tree volumes for their CSI driver.
    type: multiplechoice
    choices: ["no", "yes"]
    default: "no"
    required: true
  from_cluster:
    variable: lifeboat_from_cluster
    question_name: From cluster
    question_description: The name of the cluster that the disks belonged to.
    type: text
    max: 1024
    required: false
  disks:
    variable: lifeboat_disks
    question_name: Disks
    question_description: The cloud's IDs of disks, in place of namespaces and claims.
    type: textarea
    max: 65536
    required: false
  recreate_namespace:
    variable: lifeboat_recreate_namespace
    question_name: Re-create namespaces
    question_description: A named namespace that was deleted is brought back, with what was saved of it.
    type: multiplechoice
    choices: ["no", "yes"]
    default: "no"
    required: true
  save_objects:
    variable: lifeboat_save_objects
    question_name: Save objects
    question_description: Also save the Secrets and other objects of the namespaces, in the journal's namespace.
    type: multiplechoice
    choices: ["no", "yes"]
    default: "no"
    required: true
  allow_replace:
    variable: lifeboat_allow_replace
    question_name: Allow replace
    question_description: An old disk may take the place of the newer one that its PVC runs on, which is kept.
    type: multiplechoice
    choices: ["no", "yes"]
    default: "no"
    required: true
  keep_data:
    variable: lifeboat_keep_data
    question_name: Keep data
    question_description: Keep volumes, each reserved for its claim's name.
    type: multiplechoice
    choices: ["no", "yes"]
    default: "yes"
    required: true
  fix_cluster_blockers:
    variable: lifeboat_fix_cluster_blockers
    question_name: Fix cluster blockers
    question_description: A dead webhook or APIService may be bypassed or removed.
    type: multiplechoice
    choices: ["no", "yes"]
    default: "no"
    required: true
  guard_state:
    variable: lifeboat_state
    question_name: State
    question_description: present guards the selection, and absent lifts the guard for it.
    type: multiplechoice
    choices: [present, absent]
    default: present
    required: true
  warn_only:
    variable: lifeboat_warn_only
    question_name: Warn only
    question_description: Deletions go through, with a warning.
    type: multiplechoice
    choices: ["no", "yes"]
    default: "no"
    required: true
  operation:
    variable: lifeboat_operation
    question_name: Operation
    question_description: Its id, from the report of the run.
    type: text
    max: 1024
    required: false
  expect_cluster:
    variable: lifeboat_expect_cluster
    question_name: Expected cluster
    question_description: Refuse unless the server's address or the uid of kube-system is this.
    type: text
    max: 1024
    required: false
