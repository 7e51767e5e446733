---
- name: Find what is wrong, how urgent it is, and the next command
  lifeboat.k8s.k8s_recovery_info:
    from_variables: true
  register: lifeboat_result
  failed_when: false

- name: Report, and fail if anything did
  ansible.builtin.import_role:
    name: lifeboat.k8s._report
