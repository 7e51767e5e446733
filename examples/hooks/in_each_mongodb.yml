---
- name: Run mongodb_script in each MongoDB pod that mounts an affected PVC
  vars:
    kubectl: [kubectl, --context, "{{ lifeboat_result.cluster.context }}"]
    affected_pvcs: >-
      {{ lifeboat_affected | map(attribute='namespace') | zip(lifeboat_affected | map(attribute='name'))
         | map('join', '/') | list }}
  environment:
    KUBECONFIG: "{{ lifeboat_kubeconfig | default(lookup('ansible.builtin.env', 'KUBECONFIG'), true) }}"
  when: lifeboat_affected | length > 0
  block:
    - name: List the running MongoDB pods
      ansible.builtin.command:
        argv: "{{ kubectl + ['get', 'pods', '--all-namespaces', '--output=json'] + only_mongodb }}"
      vars:
        only_mongodb: [--selector=app=mongodb, --field-selector=status.phase=Running]
      register: mongodb_pods
      changed_when: false
      check_mode: false

    - name: Run the script
      ansible.builtin.command:
        argv: "{{ kubectl + ['exec', '-n', namespace_name, item.metadata.name, '--', 'mongosh', '--eval', mongodb_script] }}"
      vars:
        namespace_name: "{{ item.metadata.namespace }}"
        mounted_pvcs: >-
          {{ [namespace_name] | product(item.spec.volumes | default([]) | selectattr('persistentVolumeClaim', 'defined')
                                        | map(attribute='persistentVolumeClaim.claimName')) | map('join', '/') | list }}
      loop: "{{ (mongodb_pods.stdout | default('{}') | from_json).get('items', []) }}"
      loop_control:
        label: "{{ item.metadata.name }}"
      when: mounted_pvcs | intersect(affected_pvcs) | length > 0
      changed_when: true
