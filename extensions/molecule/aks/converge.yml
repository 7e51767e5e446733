---
- name: Run recover_aks
  ansible.builtin.import_playbook: lifeboat.k8s.recover_aks
  vars:
    lifeboat_namespaces: "{{ lookup('ansible.builtin.env', 'SCENARIO_NAMESPACE') }}"
