---
- name: Delete a set of manifests in an order that does not hang
  ansible.builtin.import_playbook: _each_cluster.yml
  vars:
    __lifeboat_role: k8s_teardown
