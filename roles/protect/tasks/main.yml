---
- name: Retain and snapshot the selected volumes
  lifeboat.k8s.cloud_disk_snapshot:
    from_variables: true
    retain: true
    state: present
  register: lifeboat_result
  failed_when: false

- name: Report, and fail if anything did
  ansible.builtin.import_role:
    name: lifeboat.k8s._report
