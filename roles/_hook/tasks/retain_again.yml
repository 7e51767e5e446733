---
- name: Set the repaired PVs to Retain
  lifeboat.k8s.k8s_pv_retain:
    from_variables: true
    continues: "{{ lifeboat_result }}"
    reclaim_policy: Retain
    volumes: "{{ __lifeboat_exposed }}"
    namespaces: []
    claims: []
    workloads: []
    selector: ""
    all: false
    save_objects: false
  register: lifeboat_result
  failed_when: false
