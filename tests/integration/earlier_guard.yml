# The guard as the first release installs it, for a namespace called NAMESPACE.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: lifeboat-guard
  labels:
    app.kubernetes.io/managed-by: lifeboat.k8s
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
    - apiGroups:
      - ''
      apiVersions:
      - v1
      resources:
      - persistentvolumeclaims
      scope: '*'
      operations:
      - DELETE
    - apiGroups:
      - ''
      apiVersions:
      - v1
      resources:
      - persistentvolumes
      scope: '*'
      operations:
      - DELETE
    - apiGroups:
      - ''
      apiVersions:
      - v1
      resources:
      - namespaces
      scope: '*'
      operations:
      - DELETE
    - apiGroups:
      - apiextensions.k8s.io
      apiVersions:
      - v1
      resources:
      - customresourcedefinitions
      scope: '*'
      operations:
      - DELETE
    - apiGroups:
      - ''
      apiVersions:
      - v1
      resources:
      - persistentvolumes
      scope: '*'
      operations:
      - UPDATE
  variables:
  - name: namespaces
    expression: '["NAMESPACE"]'
  - name: crds
    expression: '[]'
  - name: old
    expression: dyn(oldObject)
  - name: kind
    expression: request.kind.kind
  - name: title
    expression: 'variables.kind + '' '' + (variables.kind == ''PersistentVolumeClaim'' ? request.namespace + ''/''
      : '''') + string(variables.old.metadata.name)'
  - name: selected
    expression: 'variables.kind == ''CustomResourceDefinition'' ? variables.old.metadata.name in variables.crds
      : (variables.kind == ''Namespace'' ? variables.old.metadata.name : variables.kind == ''PersistentVolume''
      ? variables.old.spec.?claimRef.?namespace.orValue('''') : request.namespace) in variables.namespaces'
  - name: annotated
    expression: variables.old.metadata.?annotations[?'lifeboat.k8s/allow-delete'].orValue('') == 'true'
  - name: released
    expression: variables.kind == 'PersistentVolume' && variables.old.?status.?phase.orValue('') in ['Released',
      'Failed']
  - name: terminating
    expression: has(variables.old.metadata.deletionTimestamp)
  - name: namespaceTerminating
    expression: variables.kind == 'PersistentVolumeClaim' && has(dyn(namespaceObject).metadata.deletionTimestamp)
  - name: garbageCollected
    expression: has(variables.old.metadata.ownerReferences) && request.options.?preconditions.?uid.hasValue()
  - name: reclaimed
    expression: variables.released && variables.old.spec.persistentVolumeReclaimPolicy == 'Delete'
  - name: byLifeboat
    expression: request.options.?gracePeriodSeconds.orValue(0) == 54332628 || request.options.?fieldManager.orValue('')
      == 'lifeboat'
  validations:
  - expression: request.operation != 'DELETE' || !variables.selected || variables.annotated || variables.terminating
      || variables.namespaceTerminating || variables.garbageCollected || variables.reclaimed || variables.byLifeboat
    messageExpression: 'variables.title + '' is guarded: to delete it, annotate it with lifeboat.k8s/allow-delete:
      "true".'''
    reason: Forbidden
  - expression: request.operation != 'UPDATE' || !variables.selected || !variables.released || dyn(object).spec.persistentVolumeReclaimPolicy
      in ['Retain', string(variables.old.spec.persistentVolumeReclaimPolicy)] || dyn(object).metadata.?annotations[?'lifeboat.k8s/allow-delete'].orValue('')
      == 'true' || variables.byLifeboat
    messageExpression: 'variables.title + '' is guarded: to have its disk erased, annotate it with lifeboat.k8s/allow-delete:
      "true".'''
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: lifeboat-guard
  labels:
    app.kubernetes.io/managed-by: lifeboat.k8s
spec:
  policyName: lifeboat-guard
  validationActions:
  - Deny
