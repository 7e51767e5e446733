---
# A running database's EBS volumes and claims were deleted.
scenario:
  name: eks
