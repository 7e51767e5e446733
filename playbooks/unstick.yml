---
- name: Finish deleting stuck namespaces and CRDs, leaving no orphan
  ansible.builtin.import_playbook: _each_cluster.yml
  vars:
    __lifeboat_role: unstick
