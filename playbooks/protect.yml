---
- name: Retain and snapshot the selected PVs
  ansible.builtin.import_playbook: _each_cluster.yml
  vars:
    __lifeboat_role: protect
