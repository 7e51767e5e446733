---
- name: List, finish, undo or prune journalled operations
  lifeboat.k8s.k8s_recovery_journal:
    from_variables: true
  register: lifeboat_result
  failed_when: false

- name: Report, and fail if anything did
  ansible.builtin.import_role:
    name: lifeboat.k8s._report
