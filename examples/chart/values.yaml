---
image: lab.example/database:1
storageClass: standard
