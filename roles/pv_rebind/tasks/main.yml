---
- name: Retain, snapshot, repair and verify the selected claims
  lifeboat.k8s.pv_rebind:
    from_variables: true
    provider: "{{ __lifeboat_provider | default(omit) }}"
  register: lifeboat_result
  failed_when: false

- name: Report, and fail if anything did
  ansible.builtin.import_role:
    name: lifeboat.k8s._report
