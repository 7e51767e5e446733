---
- name: Wait until the snapshots can be restored
  lifeboat.k8s.cloud_disk_snapshot:
    from_variables: true
    continues: "{{ lifeboat_result }}"
    state: present
  register: lifeboat_result
  failed_when: false
