---
galaxy_info:
  author: The lifeboat.k8s maintainers
  description: Apply a set of manifests in a working order
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
  standalone: false
dependencies: []
