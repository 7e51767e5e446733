---
- name: Run the role on several clusters
  # A host that cannot be reached then fails in its report, and stays for the summary.
  ignore_unreachable: true
  block:
    - name: Run the role on each cluster
      ansible.builtin.include_role:
        name: lifeboat.k8s.{{ __lifeboat_role }}
  always:
    - name: Sum up the fleet  # noqa: run-once[task]
      lifeboat.k8s.fleet_summary:
      run_once: true
