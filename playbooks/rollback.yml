---
- name: List, finish, undo or prune journalled operations
  ansible.builtin.import_playbook: _each_cluster.yml
  vars:
    __lifeboat_role: k8s_recovery_journal
