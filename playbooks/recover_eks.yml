---
- name: Recover the selected EBS disks
  ansible.builtin.import_playbook: _each_cluster.yml
  vars:
    __lifeboat_role: pv_rebind
    __lifeboat_provider: aws
