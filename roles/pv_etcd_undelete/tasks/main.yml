---
- name: Cancel deletions in etcd
  lifeboat.k8s.pv_etcd_undelete:
    from_variables: true
  delegate_to: "{{ lifeboat_etcd_host | default('', true) | trim or omit }}"
  register: lifeboat_result
  failed_when: false

- name: Report, and fail if anything did
  ansible.builtin.import_role:
    name: lifeboat.k8s._report
