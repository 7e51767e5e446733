---
# Brings the example database back, on the volumes that teardown kept.
scenario:
  name: rebuild
