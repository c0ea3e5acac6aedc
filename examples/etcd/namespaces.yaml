apiVersion: v1
kind: Namespace
metadata:
  name: telltale-demo-staging
  labels:
    telltale.dev/inject: enabled
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: Namespace
metadata:
  name: telltale-demo-production
  labels:
    telltale.dev/inject: enabled
    pod-security.kubernetes.io/enforce: restricted
  annotations:
    # Production's consent to run staging's checkers, and to be paged by them.
    telltale.dev/allow-bundles-from: telltale-demo-staging
    telltale.dev/allow-alerting-from: telltale-demo-staging
