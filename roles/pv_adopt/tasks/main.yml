---
- name: Give cloud disks that have no PV their PV and PVC back
  lifeboat.k8s.pv_adopt:
    from_variables: true
  register: lifeboat_result
  failed_when: false

- name: Report, and fail if anything did
  ansible.builtin.import_role:
    name: lifeboat.k8s._report
