---
- name: Set the PVs that these deletions would release to Retain
  lifeboat.k8s.k8s_pv_retain:
    from_variables: true
    reclaim_policy: Retain
    before_unstick: {}
  register: __lifeboat_retained
  failed_when: false

# A namespace and a CRD may each be waiting for the other, so CRDs that are named with one are finished here too.
- name: Finish deleting the namespaces and PVs
  lifeboat.k8s.ns_force_finalize:
    from_variables: true
    continues: "{{ __lifeboat_retained }}"
  register: __lifeboat_finalized
  failed_when: false
  when: >-
    lifeboat_namespaces | default('', true) | trim | length > 0
    or lifeboat_volumes | default('', true) | trim | length > 0
    or lifeboat_crds | default('', true) | trim | length == 0

- name: Finish deleting the CRDs
  lifeboat.k8s.crd_force_delete:
    from_variables: true
    continues: "{{ __lifeboat_retained if __lifeboat_finalized is skipped else __lifeboat_finalized }}"
  register: lifeboat_result
  failed_when: false

- name: Report, and fail if anything did
  ansible.builtin.import_role:
    name: lifeboat.k8s._report
    tasks_from: chain
