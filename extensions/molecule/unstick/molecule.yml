---
# A namespace is held by a finalizer that nothing will remove.
scenario:
  name: unstick
