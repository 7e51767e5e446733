---
- name: Find what is wrong, how urgent it is, and the next command
  ansible.builtin.import_playbook: _each_cluster.yml
  vars:
    __lifeboat_role: k8s_recovery_info
