---
- name: Run the user's tasks, and keep the chain alive if they fail
  block:
    - name: Keep the chain's result from a hook that runs one of our roles
      ansible.builtin.set_fact:
        __lifeboat_before_hook: "{{ lifeboat_result }}"

    # For a hook's import_tasks, ansible-core 2.16 works out this path again, with a loop's variable but with no facts.
    - name: Include lifeboat_{{ __lifeboat_hook }}
      ansible.builtin.include_tasks:
        file: "{{ __lifeboat_hook_file }}"
        apply:
          ignore_unreachable: false
      loop: ["{{ __lifeboat_hooks.paths[__lifeboat_hook] }}"]
      loop_control:
        loop_var: __lifeboat_hook_file
      vars:
        lifeboat_affected: "{{ __lifeboat_before_hook.affected | default([]) }}"

    - name: Go on with the chain's result
      ansible.builtin.set_fact:
        lifeboat_result: "{{ __lifeboat_before_hook }}"
  rescue:
    - name: Go back to the chain's result
      ansible.builtin.set_fact:
        lifeboat_result: "{{ __lifeboat_before_hook }}"

    - name: Set Retain again where the repair has put the policy back
      ansible.builtin.include_tasks: retain_again.yml
      vars:
        __lifeboat_exposed: >-
          {{ __lifeboat_before_hook.actions | default([]) | selectattr('action', 'eq', 'restore_policy')
             | selectattr('status', 'eq', 'done') | map(attribute='name') | list }}
      when: __lifeboat_exposed | length > 0

    - name: Stop the chain
      ansible.builtin.import_tasks: stop.yml
      vars:
        __lifeboat_errors:
          - >-
            lifeboat_{{ __lifeboat_hook }} failed at the task '{{ ansible_failed_task.name | default('') }}':
            {{ ansible_failed_result.msg | default('its result is hidden or has no message') }}
            The chain stopped there, and the affected PVs stay on Retain. The same command goes on from here.
