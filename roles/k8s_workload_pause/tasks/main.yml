---
- name: Stop the users of claims, or resume them as they were
  lifeboat.k8s.k8s_workload_pause:
    from_variables: true
  register: lifeboat_result
  failed_when: false

- name: Report, and fail if anything did
  ansible.builtin.import_role:
    name: lifeboat.k8s._report
