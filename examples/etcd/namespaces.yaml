apiVersion: v1
kind: Namespace
metadata:
  name: staging
  labels:
    telltale.dev/inject: enabled
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: Namespace
metadata:
  name: production
  labels:
    telltale.dev/inject: enabled
    pod-security.kubernetes.io/enforce: restricted
  annotations:
    # Production's consent to run staging's checkers, and to be paged by them.
    telltale.dev/allow-bundles-from: staging
    telltale.dev/allow-alerting-from: staging
