---
- name: Run reset
  ansible.builtin.import_playbook: lifeboat.k8s.reset
  vars:
    lifeboat_namespaces: "{{ lookup('ansible.builtin.env', 'SCENARIO_NAMESPACE') }}"
