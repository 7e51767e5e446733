---
- name: Put claims onto new disks made from a snapshot
  lifeboat.k8s.pv_rebind:
    from_variables: true
    from_snapshot: true
  register: lifeboat_result
  failed_when: false

- name: Report, and fail if anything did
  ansible.builtin.import_role:
    name: lifeboat.k8s._report
