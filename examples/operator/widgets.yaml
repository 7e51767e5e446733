---
apiVersion: demo.example.com/v1
kind: Widget
metadata:
  name: small
  namespace: widgets
spec:
  size: 1
---
apiVersion: demo.example.com/v1
kind: Widget
metadata:
  name: large
  namespace: widgets
spec:
  size: 9
