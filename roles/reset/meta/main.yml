---
galaxy_info:
  author: The lifeboat.k8s maintainers
  description: Make namespaces identical to a checkpoint, in place
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
  standalone: false
dependencies: []
