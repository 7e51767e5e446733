---
- name: Run rebuild
  ansible.builtin.import_playbook: lifeboat.k8s.rebuild
  vars:
    lifeboat_manifests: "{{ lookup('ansible.builtin.env', 'SCENARIO_MANIFESTS') }}"
