# An operator's install, as projects publish them. The image is a placeholder that only idles:
# the test lab plays the operator, and puts a finalizer on each Widget while this Deployment is up.
---
apiVersion: v1
kind: Namespace
metadata:
  name: widgets
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: widgets.demo.example.com
spec:
  group: demo.example.com
  scope: Namespaced
  names:
    kind: Widget
    plural: widgets
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                size:
                  type: integer
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: widget-operator
  namespace: widgets
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: widget-operator
rules:
  - apiGroups: [demo.example.com]
    resources: [widgets]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: widget-operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: widget-operator
subjects:
  - kind: ServiceAccount
    name: widget-operator
    namespace: widgets
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: widget-operator
  namespace: widgets
spec:
  selector:
    matchLabels:
      app: widget-operator
  template:
    metadata:
      labels:
        app: widget-operator
    spec:
      serviceAccountName: widget-operator
      terminationGracePeriodSeconds: 1
      containers:
        - name: operator
          image: busybox:1.37
          command: [sleep, infinity]
