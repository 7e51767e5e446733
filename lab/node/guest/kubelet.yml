---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
enableServer: false
authentication:
  webhook:
    enabled: false
authorization:
  mode: AlwaysAllow
cgroupsPerQOS: false
enforceNodeAllocatable: []
makeIPTablesUtilChains: false
resolvConf: ""
# A heartbeat every 2 s, so that a machine that is off can be noticed soon.
nodeLeaseDurationSeconds: 8
# A mount waits until the node's status has the volume in use: up to 10 s by default.
nodeStatusUpdateFrequency: 2s
