---
- name: Recover the selected EBS disks
  ansible.builtin.import_playbook: _each_cluster.yml
  vars:
    __lifeboat_role: recover_eks
