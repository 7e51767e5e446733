---
- name: Have the API server refuse to delete what holds data
  ansible.builtin.import_playbook: _each_cluster.yml
  vars:
    __lifeboat_role: guard
