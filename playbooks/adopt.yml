---
- name: Give cloud disks that have no PV their PV and PVC back
  ansible.builtin.import_playbook: _each_cluster.yml
  vars:
    __lifeboat_role: pv_adopt
