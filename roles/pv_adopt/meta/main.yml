---
galaxy_info:
  author: The lifeboat.k8s maintainers
  description: Give cloud disks that have no PV their PV and PVC back
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
  standalone: false
dependencies: []
