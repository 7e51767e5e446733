---
# It does less than protect: it sets no PV to Retain, and leaves each content on its class's Delete.
- name: Take VolumeSnapshots with kubernetes.core, waiting for each
  hosts: localhost
  gather_facts: false
  vars:
    ansible_pipelining: true
  tasks:
    # A VolumeSnapshot has no condition for `wait`. Applying it again gives its status, with no pause in between.
    - name: Create each VolumeSnapshot and wait until it is ready
      kubernetes.core.k8s:
        definition:
          apiVersion: snapshot.storage.k8s.io/v1
          kind: VolumeSnapshot
          metadata:
            namespace: "{{ space }}"
            name: "{{ claim }}"
          spec:
            source:
              persistentVolumeClaimName: "{{ claim }}"
      register: snapshot
      until: snapshot.result.status.readyToUse | default(false)
      retries: 100
      delay: 0
      loop: "{{ claims }}"
      loop_control:
        loop_var: claim
