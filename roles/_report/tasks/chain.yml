---
- name: Let the result say whether any link changed anything
  ansible.builtin.set_fact:
    lifeboat_result: "{{ lifeboat_result | combine({'changed': true}) }}"
  when: lifeboat_result.link.changed | default(false) and lifeboat_result is not changed
  no_log: true  # It would repeat the whole result.

- name: Report, and fail if anything did
  ansible.builtin.import_tasks: main.yml
