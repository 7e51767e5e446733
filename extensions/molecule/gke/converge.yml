---
- name: Run recover_gke
  ansible.builtin.import_playbook: lifeboat.k8s.recover_gke
  vars:
    lifeboat_namespaces: "{{ lookup('ansible.builtin.env', 'SCENARIO_NAMESPACE') }}"
