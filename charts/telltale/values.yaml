# The name of most objects. The default is the release's, with "telltale" in it. Running sidecars call this name.
fullnameOverride: ""
# For every object but the CRDs.
commonLabels: {}

# One image holds the operator, the aggregator and the sidecar. `make image` builds it.
image:
  repository: localhost/telltale
  # The default is the chart's appVersion. Quote one that looks like a number.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
# For Telltale's own pods, such as [{name: registry}].
imagePullSecrets: []

# error, warn, info or debug.
logLevel: info

crds:
  # They are upgraded with the chart.
  install: true
  # With false, an uninstall deletes every bundle, its evidence and its Findings.
  keep: true

operator:
  # All answer webhooks, and one leads.
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 512Mi}
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  affinity: {}
  # With none, its pods are spread over nodes where they can be.
  topologySpreadConstraints: []
  priorityClassName: ""
  podAnnotations: {}
  podLabels: {}
  extraArgs: []
  extraEnv: []
  podDisruptionBudget:
    enabled: true
    maxUnavailable: 1

# It runs the checkers that have `scope: Workload`.
aggregator:
  # Keys are spread over them. A change is a gap for those checkers, and with 0 they do not run.
  shards: 1
  # For each shard's state and waiting events. Over half of the memory limit, it gets a warning.
  memoryBudget: 256Mi
  # The most of that which one namespace may have. None has more than an equal share.
  namespaceQuota: 128Mi
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 512Mi}
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  affinity: {}
  # With none, its pods are spread over nodes where they can be.
  topologySpreadConstraints: []
  priorityClassName: ""
  podAnnotations: {}
  podLabels: {}
  extraArgs: []
  extraEnv: []
  podDisruptionBudget:
    enabled: true
    maxUnavailable: 1

# These apply to pods that are created from now on.
sidecar:
  # What is empty is as in `image`.
  image:
    repository: ""
    tag: ""
    digest: ""
    pullPolicy: ""
  # They are added to each checked pod, and must exist in its namespace.
  imagePullSecrets: []
  # Those that the image is built for, such as [amd64, arm64]. It is otherwise injected only for those on which it has run.
  architectures: []
  # Evicts a pod whose sidecar cannot start, so that its controller creates one with none. With false, the operator lacks that right.
  evictStuckPods: true
  # A pod's annotations can override each.
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {cpu: 200m, memory: 128Mi}
  otlp:
    # Where violations go as spans, over OTLP/HTTP, such as http://collector.monitoring:4318. Empty sends none.
    endpoint: ""

webhook:
  # The longest that an operator which hangs can delay the creation of a pod.
  timeoutSeconds: 3

# Has cert-manager issue the webhooks' certificate. The link to sidecars keeps the operator's own authority.
certManager:
  enabled: false
  # Such as {kind: ClusterIssuer, name: internal}. It must fill in ca.crt. With none, the chart makes an authority.
  issuerRef: {}

# Limits the traffic of the operator and the aggregator to their documented flows.
networkPolicy:
  enabled: false
  # Who may scrape them, as in a rule's `from`. Empty is anyone.
  metricsFrom: []
  # Add a rule for an API server on a port other than 443 or 6443.
  extraEgress: []

monitoring:
  # For the PodMonitors and the PrometheusRule. With none, they get those that the cluster's Prometheus selects. Under
  # `helm template` and Argo CD, set them: kube-prometheus-stack wants {release: ITS_RELEASE}.
  labels: {}
  # Where your team reads docs/runbooks.md. Each alert links to its heading there.
  runbookUrl: docs/runbooks.md
  # Alerts to leave out, by name.
  disabledAlerts: []
  podMonitor:
    # With auto, wherever the cluster has the kind.
    enabled: auto
    interval: 30s
  prometheusRule:
    # With auto, wherever the cluster has the kind, unless Grafana has the alerts.
    enabled: auto
  grafana:
    # Where its ConfigMaps go. The default is the release's namespace.
    namespace: ""
    dashboard:
      enabled: false
      labels: {grafana_dashboard: "1"}
      annotations: {}
    # The same alerts as the PrometheusRule's. Enable one of the two, or each pages twice.
    alerts:
      enabled: false
      labels: {grafana_alert: "1"}
      datasourceUid: prometheus
      folder: Telltale
