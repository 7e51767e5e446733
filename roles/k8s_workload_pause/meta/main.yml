---
galaxy_info:
  author: The lifeboat.k8s maintainers
  description: Stop the users of claims, or resume them as they were
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
  standalone: false
dependencies: []
