---
galaxy_info:
  role_name: internal_hook  # For Galaxy's linter, which rejects the folder's leading underscore.
  author: The lifeboat.k8s maintainers
  description: Internal. Include a task file of the user's in a chain
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
  standalone: false
dependencies: []
