---
- name: Run unstick
  ansible.builtin.import_playbook: lifeboat.k8s.unstick
  vars:
    lifeboat_namespaces: "{{ lookup('ansible.builtin.env', 'SCENARIO_NAMESPACE') }}"
    lifeboat_grace_seconds: 0
