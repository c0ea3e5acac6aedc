apiVersion: v1
kind: Namespace
metadata:
  name: telltale-demo-staging
  labels:
    telltale.dev/inject: enabled
    pod-security.kubernetes.io/enforce: baseline
  annotations:
    telltale.dev/allow-tap: "2379"
---
apiVersion: v1
kind: Namespace
metadata:
  name: telltale-demo-production
  labels:
    telltale.dev/inject: enabled
    pod-security.kubernetes.io/enforce: baseline
  annotations:
    telltale.dev/allow-tap: "2379"
    # Production's consent to run staging's checkers, and to be paged by them.
    telltale.dev/allow-bundles-from: telltale-demo-staging
    telltale.dev/allow-alerting-from: telltale-demo-staging
