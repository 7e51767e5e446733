---
- name: Move volumes to another zone, claim or driver
  lifeboat.k8s.pv_rebind:
    from_variables: true
    require_move: true
  register: lifeboat_result
  failed_when: false

- name: Report, and fail if anything did
  ansible.builtin.import_role:
    name: lifeboat.k8s._report
