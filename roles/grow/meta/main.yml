---
galaxy_info:
  author: The lifeboat.k8s maintainers
  description: Enlarge PVCs, and the template of their StatefulSet
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
  standalone: false
dependencies: []
