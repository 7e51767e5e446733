---
- name: Finish deleting stuck CRDs
  lifeboat.k8s.crd_force_delete:
    from_variables: true
  register: lifeboat_result
  failed_when: false

- name: Report, and fail if anything did
  ansible.builtin.import_role:
    name: lifeboat.k8s._report
