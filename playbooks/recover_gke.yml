---
- name: Recover the selected Compute Engine disks
  ansible.builtin.import_playbook: _each_cluster.yml
  vars:
    __lifeboat_role: pv_rebind
    __lifeboat_provider: gcp
