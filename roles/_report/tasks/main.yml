---
- name: Report
  lifeboat.k8s.report:
    path: "{{ lifeboat_report | default('') }}"
  register: __lifeboat_reported

- name: Fail if anything was refused or went wrong
  ansible.builtin.fail:
    msg: "{{ __lifeboat_reported.failure }}"
  when: __lifeboat_reported.failure | length > 0
