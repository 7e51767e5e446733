---
- name: Recover the selected Compute Engine disks
  ansible.builtin.import_playbook: _each_cluster.yml
  vars:
    __lifeboat_role: recover_gke
