apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  annotations: {helm.sh/hook: pre-install}
data:
  installation: {{ randAlpha 12 }}
---
apiVersion: v1
kind: Secret
metadata:
  name: key
  annotations: {helm.sh/hook: pre-install}
stringData:
  key: {{ randAlpha 24 }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: set-up
  annotations:
    helm.sh/hook: pre-install
    helm.sh/hook-delete-policy: hook-succeeded
---
apiVersion: batch/v1
kind: Job
metadata:
  name: seed
  annotations: {helm.sh/hook: post-install}
spec:
  template:
    metadata:
      annotations: {lab.example/exit: "0"}
    spec:
      restartPolicy: Never
      containers:
        - {name: main, image: "lab.example/seed:1"}
