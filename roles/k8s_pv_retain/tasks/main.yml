---
- name: Set volumes to Retain, or put their original policy back
  lifeboat.k8s.k8s_pv_retain:
    from_variables: true
  register: lifeboat_result
  failed_when: false

- name: Report, and fail if anything did
  ansible.builtin.import_role:
    name: lifeboat.k8s._report
