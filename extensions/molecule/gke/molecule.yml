---
# A running database's Compute Engine volumes were deleted.
scenario:
  name: gke
