---
# A running database's in-tree Azure volumes were deleted.
scenario:
  name: aks
