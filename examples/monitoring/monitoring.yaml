# A Prometheus that scrapes Telltale, and an OTLP receiver that logs what it gets. Both are for the demo and the tests.
# Prometheus waits for the ConfigMap `alerts`, made from charts/telltale/files/alerts.yaml.
apiVersion: v1
kind: Namespace
metadata: {name: telltale-demo-monitoring, labels: {telltale.dev/demo: "true"}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: prometheus, namespace: telltale-demo-monitoring}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: telltale-demo-prometheus, labels: {telltale.dev/demo: "true"}}
rules:
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: telltale-demo-prometheus, labels: {telltale.dev/demo: "true"}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: telltale-demo-prometheus}
subjects:
- {kind: ServiceAccount, name: prometheus, namespace: telltale-demo-monitoring}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: prometheus, namespace: telltale-demo-monitoring}
data:
  prometheus.yaml: |
    global: {scrape_interval: 2s, evaluation_interval: 1s}
    rule_files: [/etc/prometheus/alerts.yaml]
    scrape_configs:
    - job_name: telltale
      # By pod, since discovery by endpoints misses a native sidecar's port.
      kubernetes_sd_configs: [{role: pod}]
      relabel_configs:
      - {source_labels: [__meta_kubernetes_pod_container_port_name], regex: telltale, action: keep}
      - {source_labels: [__meta_kubernetes_pod_phase], regex: Running, action: keep}
      # A page from a sidecar gets its namespace from this.
      - {source_labels: [__meta_kubernetes_namespace], target_label: namespace}
      - {source_labels: [__meta_kubernetes_pod_name], target_label: pod}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: prometheus, namespace: telltale-demo-monitoring}
spec:
  selector: {matchLabels: {app: prometheus}}
  template:
    metadata: {labels: {app: prometheus}}
    spec:
      serviceAccountName: prometheus
      containers:
      - name: prometheus
        image: localhost/telltale-demo:0.1.0
        command: [prometheus, --config.file=/etc/prometheus/prometheus.yaml, --storage.tsdb.path=/data]
        readinessProbe: {httpGet: {path: /-/ready, port: 9090}, periodSeconds: 2, timeoutSeconds: 5}
        volumeMounts:
        - {name: config, mountPath: /etc/prometheus}
        - {name: data, mountPath: /data}
      volumes:
      - name: config
        projected: {sources: [configMap: {name: prometheus}, configMap: {name: alerts}]}
      - {name: data, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata: {name: prometheus, namespace: telltale-demo-monitoring}
spec:
  selector: {app: prometheus}
  ports: [{port: 9090}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: otlp, namespace: telltale-demo-monitoring}
spec:
  selector: {matchLabels: {app: otlp}}
  template:
    metadata: {labels: {app: otlp}}
    spec:
      containers:
      - name: rotel
        image: localhost/telltale-demo:0.1.0
        command: [rotel-agent, start, --exporter=blackhole, --debug-log=traces, --debug-log-verbosity=detailed]
        args: ["--otlp-http-endpoint=0.0.0.0:4318", "--otlp-grpc-endpoint=127.0.0.1:4317"]
        readinessProbe: {tcpSocket: {port: 4318}, periodSeconds: 2, timeoutSeconds: 5}
---
apiVersion: v1
kind: Service
metadata: {name: otlp, namespace: telltale-demo-monitoring}
spec:
  selector: {app: otlp}
  ports: [{port: 4318}]
