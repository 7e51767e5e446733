---
- name: Move volumes to another zone, claim or driver
  ansible.builtin.import_playbook: _each_cluster.yml
  vars:
    __lifeboat_role: move
