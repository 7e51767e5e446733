---
apiVersion: v2
name: database
description: A database whose password is generated at installation, as in most charts
version: 1.0.0
