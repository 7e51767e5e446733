---
- name: Put PVCs onto new disks made from a snapshot
  ansible.builtin.import_playbook: _each_cluster.yml
  vars:
    __lifeboat_role: restore
