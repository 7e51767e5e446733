---
# Also after a failed snapshot or a failed lifeboat_before_snapshot, since the application may be quiesced.
- name: Run lifeboat_after_snapshot
  ansible.builtin.import_tasks: run.yml
  vars:
    __lifeboat_hook: after_snapshot
  when: __lifeboat_at_snapshots and 'after_snapshot' in __lifeboat_hooks.paths
