---
- name: Report
  lifeboat.k8s.report:
    result: "{{ lifeboat_result }}"
    path: "{{ lifeboat_report | default('') }}"

- name: Fail if anything was refused or went wrong
  ansible.builtin.fail:
    msg: "{{ lifeboat_result.msg | default('The module gave no result.') }}"
  when: not lifeboat_result.succeeded | default(false)
