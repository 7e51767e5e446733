---
- name: Cancel the deletion of PVs and PVCs in etcd
  ansible.builtin.import_playbook: _each_cluster.yml
  vars:
    __lifeboat_role: pv_etcd_undelete
