---
- name: Delete a set of manifests in an order that does not hang
  lifeboat.k8s.k8s_teardown:
    from_variables: true
  register: lifeboat_result
  failed_when: false

- name: Report, and fail if anything did
  ansible.builtin.import_role:
    name: lifeboat.k8s._report
