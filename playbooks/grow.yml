---
- name: Enlarge PVCs, and the template of their StatefulSet
  ansible.builtin.import_playbook: _each_cluster.yml
  vars:
    __lifeboat_role: grow
