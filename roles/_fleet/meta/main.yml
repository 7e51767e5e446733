---
galaxy_info:
  role_name: internal_fleet  # For Galaxy's linter, which rejects the folder's leading underscore.
  author: The lifeboat.k8s maintainers
  description: Internal. Run a role on several clusters, and sum up
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
  standalone: false
dependencies: []
