---
namespace: lifeboat
name: k8s
version: 0.1.0
readme: README.md
authors:
  - The lifeboat.k8s maintainers
description: Get Kubernetes clusters out of storage and deletion incidents without losing data.
license:
  - GPL-3.0-or-later
tags: [kubernetes, storage, cloud, infrastructure, recovery]
dependencies: {}
repository: https://example.com/lifeboat.k8s
build_ignore:
  # Hidden files, except .an*nt: Galaxy's linter needs .ansible-lint to read awx/setup.yml, and no pattern can negate.
  - .[!a]*
  - .a[!n]*
  - .*[!t]
  - .*[!n]t
  - "*.tar.gz"
  - ansible.cfg
  - build
  - collections
  - constraints.txt
  - CONTRIBUTING.md
  - extensions
  - lab
  - Makefile
  - pyproject.toml
  - requirements-dev.txt
  - tests
  - tools
  - "*__pycache__"
