---
- name: Finish deleting stuck namespaces and CRDs, leaving no orphan
  lifeboat.k8s.ns_force_finalize:
    from_variables: true
  register: lifeboat_result
  failed_when: false

- name: Report, and fail if anything did
  ansible.builtin.import_role:
    name: lifeboat.k8s._report
