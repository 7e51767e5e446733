{{- $live := lookup "v1" "Secret" .Release.Namespace "db" }}
apiVersion: v1
kind: Secret
metadata:
  name: db
data:
  password: {{ dig "data" "password" (randAlphaNum 24 | b64enc) $live }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: {{ .Values.storageClass }}
  resources:
    requests: {storage: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: db
spec:
  type: NodePort
  selector: {app: db}
  ports:
    - port: 5432
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: db
spec:
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: main
          image: lab.example/database:1
          envFrom:
            - secretRef: {name: db}
            - secretRef: {name: key}
            - configMapRef: {name: settings}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: data}}
---
apiVersion: shop.lab.example/v1
kind: Shelf
metadata:
  name: top
spec: {rows: 3}
{{- if .Values.broken }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: added
---
apiVersion: v1
kind: Service
metadata:
  name: rejected
spec:
  ports:
    - port: 70000
{{- end }}
