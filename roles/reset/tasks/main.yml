---
- name: Put disks, Secrets and objects back, and compare them with the checkpoint
  lifeboat.k8s.k8s_reset:
    from_variables: true
  register: lifeboat_result
  failed_when: false

- name: Report, and fail if anything did
  ansible.builtin.import_role:
    name: lifeboat.k8s._report
