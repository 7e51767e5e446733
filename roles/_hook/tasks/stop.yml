---
# Each later link passes a result with errors on, and does nothing itself.
- name: Add the error to the chain's result
  ansible.builtin.set_fact:
    lifeboat_result: >-
      {{ lifeboat_result | combine({'skipped': false, 'succeeded': false, 'msg': __lifeboat_errors | join(' '),
                                    'errors': lifeboat_result.errors | default([]) + __lifeboat_errors}) }}
