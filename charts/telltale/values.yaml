# One image holds the operator and the sidecar. `make images` builds it.
image:
  repository: localhost/telltale
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent

crds:
  # They are upgraded with the chart, and kept on uninstall.
  install: true

operator:
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 512Mi}
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []

# These apply to pods that are created from now on.
sidecar:
  # A pod's annotations can override each.
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {cpu: 200m, memory: 128Mi}
  otlp:
    # Where violations go as spans, over OTLP/HTTP, such as http://collector.monitoring:4318. Empty sends none.
    endpoint: ""
