---
- name: Run lifeboat_after_repair, unless the chain has stopped
  ansible.builtin.include_tasks: run.yml
  vars:
    __lifeboat_hook: after_repair
  when: lifeboat_result.errors | default(none) == [] and 'after_repair' in __lifeboat_hooks.paths
