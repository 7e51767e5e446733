---
# For lifeboat_after_snapshot. It runs also if quiesce.yml or the snapshots failed, so nothing may be locked.
- name: Unlock MongoDB
  ansible.builtin.import_tasks: in_each_mongodb.yml
  vars:
    mongodb_script: while (db.currentOp().fsyncLock) db.fsyncUnlock()
