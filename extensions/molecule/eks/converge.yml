---
- name: Run recover_eks
  ansible.builtin.import_playbook: lifeboat.k8s.recover_eks
  vars:
    lifeboat_namespaces: "{{ lookup('ansible.builtin.env', 'SCENARIO_NAMESPACE') }}"
    lifeboat_allow_downtime: true
