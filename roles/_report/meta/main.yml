---
galaxy_info:
  role_name: internal_report  # For Galaxy's linter, which rejects the folder's leading underscore.
  author: The lifeboat.k8s maintainers
  description: Internal. Report the result of a module, and fail if it did
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
  standalone: false
dependencies: []
