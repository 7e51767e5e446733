---
- name: Enlarge the PVCs, wait for their capacity, and replace claim templates
  lifeboat.k8s.pvc_grow:
    from_variables: true
  register: lifeboat_result
  failed_when: false

- name: Report, and fail if anything did
  ansible.builtin.import_role:
    name: lifeboat.k8s._report
