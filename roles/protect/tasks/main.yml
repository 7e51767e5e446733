---
- name: Set the selected PVs to Retain
  lifeboat.k8s.k8s_pv_retain:
    from_variables: true
    reclaim_policy: Retain
    before_checkpoint: true
    before_name: "{{ lifeboat_snapshot_name | default('', true) | string | trim | length > 0 }}"
    before_hook: "{{ lifeboat_before_snapshot | default('', true) | length > 0 }}"
  register: lifeboat_result
  failed_when: false
  # Disks that are named by their IDs have no PV, and need no cluster.
  when: lifeboat_disks | default('', true) | trim | length == 0

- name: Check the hook files, and run lifeboat_before_snapshot
  ansible.builtin.include_role:
    name: lifeboat.k8s._hook
    tasks_from: before_snapshot
  when: lifeboat_before_snapshot is defined or lifeboat_after_snapshot is defined or lifeboat_after_repair is defined

- name: Write a checkpoint of each namespace, with snapshots of its disks
  lifeboat.k8s.cloud_disk_snapshot:
    from_variables: true
    continues: "{{ lifeboat_result }}"
    state: present
    # An application need stay quiesced only until the snapshots' content is fixed.
    wait: "{{ lifeboat_after_snapshot is undefined }}"
    quiesced: "{{ lifeboat_before_snapshot | default('', true) | length > 0 }}"
  register: lifeboat_result
  failed_when: false

- name: Run lifeboat_after_snapshot
  ansible.builtin.include_role:
    name: lifeboat.k8s._hook
    tasks_from: after_snapshot
  when: lifeboat_after_snapshot is defined

- name: Wait for the uploads that began before the hook
  ansible.builtin.include_tasks: uploads.yml
  when: lifeboat_after_snapshot is defined

- name: Report, and fail if anything did
  ansible.builtin.import_role:
    name: lifeboat.k8s._report
    tasks_from: chain
