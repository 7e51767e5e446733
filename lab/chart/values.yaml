storageClass: ""
webhookPort: 8443
# Adds an object, and then one that the server rejects.
broken: false
