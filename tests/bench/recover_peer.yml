---
# The quickest live swap that we found with kubernetes.core: four batched tasks, with no journal and no checks.
- name: Swap Terminating volumes
  hosts: localhost
  gather_facts: false
  tasks:
    - name: List the volumes
      kubernetes.core.k8s_info:
        kind: PersistentVolume
        label_selectors: ["bench={{ namespace_name }}"]
      register: volumes

    - name: Set Retain and drop the finalizers
      kubernetes.core.k8s:
        state: patched
        merge_type: merge
        definition: |
          {% for volume in volumes.resources %}
          ---
          {"apiVersion": "v1", "kind": "PersistentVolume",
           "metadata": {"name": "{{ volume.metadata.name }}", "finalizers": []},
           "spec": {"persistentVolumeReclaimPolicy": "Retain"}}
          {% endfor %}

    - name: Create the volumes again and touch their claims
      kubernetes.core.k8s:
        definition: |
          {% for volume in volumes.resources %}
          ---
          {"apiVersion": "v1", "kind": "PersistentVolume",
           "metadata": {"name": "{{ volume.metadata.name }}", "labels": {{ volume.metadata.labels | to_json }}},
           "spec": {{ volume.spec | combine({"persistentVolumeReclaimPolicy": "Retain"}) | to_json }}}
          {% endfor %}
          {% for volume in volumes.resources %}
          ---
          {"apiVersion": "v1", "kind": "PersistentVolumeClaim",
           "metadata": {"name": "{{ volume.spec.claimRef.name }}", "namespace": "{{ namespace_name }}",
                        "annotations": {"touched": "yes"}}}
          {% endfor %}

    - name: Wait until every claim is Bound
      kubernetes.core.k8s_info:
        kind: PersistentVolumeClaim
        namespace: "{{ namespace_name }}"
      register: claims
      until: claims.resources | map(attribute='status.phase') | unique == ['Bound']
      retries: 60
      delay: 1
