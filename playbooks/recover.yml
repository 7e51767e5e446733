---
- name: Retain, snapshot, repair and verify the selected claims
  ansible.builtin.import_playbook: _each_cluster.yml
  vars:
    __lifeboat_role: pv_rebind
