---
# Takes the example database down, and keeps its volumes.
scenario:
  name: teardown
