---
- name: Make new cloud disks from snapshots
  lifeboat.k8s.cloud_disk_restore:
    from_variables: true
  register: lifeboat_result
  failed_when: false

- name: Report, and fail if anything did
  ansible.builtin.import_role:
    name: lifeboat.k8s._report
