---
- name: Snapshot EBS volumes with amazon.aws, whose module takes one volume at a time
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Snapshot each volume and wait for it
      amazon.aws.ec2_snapshot:
        volume_id: "{{ volume }}"
        wait: true
      loop: "{{ volumes }}"
      loop_control:
        loop_var: volume
