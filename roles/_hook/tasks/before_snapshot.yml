---
# A hook that could not resume the application must be known before another one quiesces it.
- name: Find the hook files
  ansible.builtin.set_fact:
    __lifeboat_hooks: "{{ lookup('lifeboat.k8s._hooks') }}"

- name: Stop the chain if one cannot be used
  ansible.builtin.import_tasks: stop.yml
  vars:
    __lifeboat_errors: "{{ __lifeboat_hooks.errors }}"
  when: __lifeboat_hooks.errors | length > 0

- name: Note whether the chain has got as far as the snapshots
  ansible.builtin.set_fact:
    __lifeboat_at_snapshots: "{{ lifeboat_result is skipped or lifeboat_result.errors | default(none) == [] }}"

- name: Run lifeboat_before_snapshot
  ansible.builtin.import_tasks: run.yml
  vars:
    __lifeboat_hook: before_snapshot
  when: __lifeboat_at_snapshots and 'before_snapshot' in __lifeboat_hooks.paths
