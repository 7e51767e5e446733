# Folders of a one-node cluster, such as kind or minikube. The policy Delete erases them.
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: demo-db-0
spec:
  capacity:
    storage: 1Gi
  accessModes: [ReadWriteOnce]
  storageClassName: demo-static
  persistentVolumeReclaimPolicy: Delete
  hostPath:
    path: /tmp/lifeboat-demo/db-0
    type: DirectoryOrCreate
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: demo-db-1
spec:
  capacity:
    storage: 1Gi
  accessModes: [ReadWriteOnce]
  storageClassName: demo-static
  persistentVolumeReclaimPolicy: Delete
  hostPath:
    path: /tmp/lifeboat-demo/db-1
    type: DirectoryOrCreate
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: demo-db-2
spec:
  capacity:
    storage: 1Gi
  accessModes: [ReadWriteOnce]
  storageClassName: demo-static
  persistentVolumeReclaimPolicy: Delete
  hostPath:
    path: /tmp/lifeboat-demo/db-2
    type: DirectoryOrCreate
