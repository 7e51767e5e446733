---
galaxy_info:
  author: The lifeboat.k8s maintainers
  description: Have the API server refuse to delete what holds data
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
  standalone: false
dependencies: []
