---
# From the collection's folder:
#   ansible-builder build --file awx/execution-environment.yml --tag REGISTRY/lifeboat-ee
# The image holds only libraries. The collection comes with AWX's project, so an update needs no new image.
version: 3
images:
  base_image:
    name: quay.io/centos/centos:stream9
dependencies:
  python_interpreter:
    package_system: python3.11
    python_path: /usr/bin/python3.11
  ansible_core:
    package_pip: ansible-core>=2.16
  ansible_runner:
    package_pip: ansible-runner
  python: ../meta/ee-requirements.txt
