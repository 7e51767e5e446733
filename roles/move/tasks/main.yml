---
# One operation: each link continues the result of the one before, and a refused PVC does not stop the others.
- name: Set the PVs that will be moved to Retain
  lifeboat.k8s.k8s_pv_retain:
    from_variables: true
    reclaim_policy: Retain
    before_repair:
      require_move: true
  register: lifeboat_result
  failed_when: false

- name: Check the hook files, and run lifeboat_before_snapshot
  ansible.builtin.include_role:
    name: lifeboat.k8s._hook
    tasks_from: before_snapshot
  when: lifeboat_before_snapshot is defined or lifeboat_after_snapshot is defined or lifeboat_after_repair is defined

- name: Snapshot their disks while the pods still run
  lifeboat.k8s.cloud_disk_snapshot:
    from_variables: true
    continues: "{{ lifeboat_result }}"
    state: present
    wait: false
  register: lifeboat_result
  failed_when: false

- name: Run lifeboat_after_snapshot
  ansible.builtin.include_role:
    name: lifeboat.k8s._hook
    tasks_from: after_snapshot
  when: lifeboat_after_snapshot is defined

- name: Move the PVs to the other zone, node, PVC or driver
  lifeboat.k8s.pv_rebind:
    from_variables: true
    continues: "{{ lifeboat_result }}"
    verify: false  # The last link does.
    require_move: true
  register: lifeboat_result
  failed_when: false

- name: Run lifeboat_after_repair
  ansible.builtin.include_role:
    name: lifeboat.k8s._hook
    tasks_from: after_repair
  when: lifeboat_after_repair is defined

- name: Verify the moved PVCs
  lifeboat.k8s.k8s_recovery_info:
    from_variables: true
    continues: "{{ lifeboat_result }}"
    verify: true
  register: lifeboat_result
  failed_when: false

- name: Report, and fail if anything did
  ansible.builtin.import_role:
    name: lifeboat.k8s._report
    tasks_from: chain
