---
# For lifeboat_before_snapshot: flush and lock each MongoDB that runs on an affected PVC.
# It needs kubectl, and the right to exec into the pods. docs/chains.md has more.
- name: Lock MongoDB against writes
  ansible.builtin.import_tasks: in_each_mongodb.yml
  vars:
    # A run that was killed may have left it locked, and locks add up.
    mongodb_script: if (!db.currentOp().fsyncLock) db.fsyncLock()
