---
- name: Apply a set of manifests in a working order
  ansible.builtin.import_playbook: _each_cluster.yml
  vars:
    __lifeboat_role: k8s_rebuild
