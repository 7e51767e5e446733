---
requires_ansible: ">=2.16.0"
action_groups:
  all:
    - cloud_disk_restore
    - cloud_disk_snapshot
    - crd_force_delete
    - k8s_deletion_guard
    - k8s_pv_retain
    - k8s_rebuild
    - k8s_recovery_info
    - k8s_recovery_journal
    - k8s_reset
    - k8s_teardown
    - k8s_workload_pause
    - ns_force_finalize
    - pv_adopt
    - pv_etcd_undelete
    - pv_rebind
    - pvc_grow
plugin_routing:
  modules:
    cloud_disk_restore:
      action_plugin: lifeboat.k8s.operation
    cloud_disk_snapshot:
      action_plugin: lifeboat.k8s.operation
    crd_force_delete:
      action_plugin: lifeboat.k8s.operation
    k8s_deletion_guard:
      action_plugin: lifeboat.k8s.operation
    k8s_pv_retain:
      action_plugin: lifeboat.k8s.operation
    k8s_rebuild:
      action_plugin: lifeboat.k8s.operation
    k8s_recovery_info:
      action_plugin: lifeboat.k8s.operation
    k8s_recovery_journal:
      action_plugin: lifeboat.k8s.operation
    k8s_reset:
      action_plugin: lifeboat.k8s.operation
    k8s_teardown:
      action_plugin: lifeboat.k8s.operation
    k8s_workload_pause:
      action_plugin: lifeboat.k8s.operation
    ns_force_finalize:
      action_plugin: lifeboat.k8s.operation
    pv_adopt:
      action_plugin: lifeboat.k8s.operation
    pv_etcd_undelete:
      action_plugin: lifeboat.k8s.operation
    pv_rebind:
      action_plugin: lifeboat.k8s.operation
    pvc_grow:
      action_plugin: lifeboat.k8s.operation
