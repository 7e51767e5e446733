---
- name: Recover the selected Azure disks
  ansible.builtin.import_playbook: _each_cluster.yml
  vars:
    __lifeboat_role: recover_aks
