---
# Internal: every playbook runs its role through this one.
- name: Work on each cluster
  hosts: "{{ query('lifeboat.k8s._clusters', lifeboat_hosts | default('')) }}"
  gather_facts: false
  tasks:
    - name: Treat hosts as clusters, which are reached from this machine
      vars:
        __lifeboat_goes_to_node: >-
          {{ __lifeboat_role == 'pv_etcd_undelete' and lifeboat_etcd_host | default('', true) | trim | length > 0 }}
      # A host's own ansible_connection wins. A task that is delegated to an etcd host must really go there.
      connection: "{{ lookup('ansible.builtin.config', 'DEFAULT_TRANSPORT') if __lifeboat_goes_to_node else 'local' }}"
      # With become in ansible.cfg, root's kubeconfig would choose the cluster. Only etcd's client key needs root:
      # on the etcd host, or here if --become asks for it.
      become: >-
        {{ __lifeboat_role == 'pv_etcd_undelete' and lookup('lifeboat.k8s._become')
           and (__lifeboat_goes_to_node or not lookup('ansible.builtin.config', 'DEFAULT_BECOME')) }}
      block:
        - name: Run the role
          ansible.builtin.include_role:
            name: lifeboat.k8s.{{ '_fleet' if ansible_play_hosts_all | length > 1 else __lifeboat_role }}
