---
- name: Retain, snapshot, repair and verify the selected PVCs
  ansible.builtin.import_playbook: _each_cluster.yml
  vars:
    __lifeboat_role: pv_rebind
