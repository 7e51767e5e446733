---
- name: Move PVs to another zone, PVC or driver
  ansible.builtin.import_playbook: _each_cluster.yml
  vars:
    __lifeboat_role: move
