---
# Internal: every playbook runs its role through this one.
- name: Work on each cluster
  hosts: "{{ lifeboat_hosts | default('') | trim or 'localhost' }}"
  gather_facts: false
  tasks:
    - name: Run the role
      ansible.builtin.include_role:
        name: lifeboat.k8s.{{ __lifeboat_role }}
