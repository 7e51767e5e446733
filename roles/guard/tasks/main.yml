---
- name: Put the guard on or lift it, and prove that by a dry run
  lifeboat.k8s.k8s_deletion_guard:
    from_variables: true
  register: lifeboat_result
  failed_when: false

- name: Report, and fail if anything did
  ansible.builtin.import_role:
    name: lifeboat.k8s._report
