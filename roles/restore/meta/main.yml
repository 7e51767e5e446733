---
galaxy_info:
  author: The lifeboat.k8s maintainers
  description: Put claims onto new disks made from a snapshot
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
  standalone: false
dependencies: []
