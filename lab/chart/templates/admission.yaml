apiVersion: v1
kind: Service
metadata:
  name: admission
spec:
  selector: {app: admission}
  ports:
    - port: {{ .Values.webhookPort }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: admission
spec:
  selector:
    matchLabels: {app: admission}
  template:
    metadata:
      labels: {app: admission}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - {name: main, image: "lab.example/admission:1"}
      volumes:
        - {name: certificate, secret: {secretName: admission}}
---
# As in ingress-nginx, a hook's Job makes the Secret above and writes its CA here.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ .Release.Namespace }}
webhooks:
  - name: ingress.shop.lab.example
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {name: admission, namespace: {{ .Release.Namespace }}, port: {{ .Values.webhookPort }}}
    rules:
      - {apiGroups: [networking.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [ingresses]}
