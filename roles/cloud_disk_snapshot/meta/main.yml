---
galaxy_info:
  author: The lifeboat.k8s maintainers
  description: Take, list or delete snapshots of the cloud disks behind volumes
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
  standalone: false
dependencies: []
