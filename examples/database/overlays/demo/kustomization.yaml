---
# Three replicas on static volumes, in a namespace that exists already.
# `kubectl delete -k` hangs on it: the volumes wait for claims that nothing deletes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: default
resources:
  - ../../base
  - volumes.yaml
replicas:
  - name: db
    count: 3
