---
- name: Make namespaces identical to a checkpoint, in place
  ansible.builtin.import_playbook: _each_cluster.yml
  vars:
    __lifeboat_role: reset
