---
- name: Run teardown
  ansible.builtin.import_playbook: lifeboat.k8s.teardown
  vars:
    lifeboat_manifests: "{{ lookup('ansible.builtin.env', 'SCENARIO_MANIFESTS') }}"
