---
# Takes back what a demo did to a namespace with no PVC. Disks would go back in the second run too.
scenario:
  name: reset
