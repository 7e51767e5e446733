---
# Shared by every scenario. They act on the cluster that KUBECONFIG names, which must be the lab.
# tests/integration/test_molecule.py stages each incident, and compares the disks' content afterwards.
prerun: false
dependency:
  name: galaxy
  enabled: false
driver:
  name: default
platforms:
  - name: lab
provisioner:
  name: ansible
  env:
    ANSIBLE_COLLECTIONS_PATH: ${MOLECULE_PROJECT_DIRECTORY}/collections
  inventory:
    group_vars:
      all:
        lifeboat_expect_cluster: lab
scenario:
  test_sequence: [converge, idempotence]
