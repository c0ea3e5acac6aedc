# store.py, which sends its spans to a collector of yours. Only the annotation is there for Telltale.
# Apply bundle.yaml first, in a namespace labelled telltale.dev/inject=enabled. Then, to plant a fault:
#
#   kubectl port-forward deployment/store 8080 &
#   curl localhost:8080/fault
apiVersion: apps/v1
kind: Deployment
metadata: {name: store}
spec:
  selector: {matchLabels: {app: store}}
  template:
    metadata:
      labels: {app: store}
      annotations: {telltale.dev/otlp: forward}
    spec:
      terminationGracePeriodSeconds: 1
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: app
        image: localhost/telltale-otel:0.1.0
        command: [python, /app/store.py]
        env:
        - {name: OTEL_SERVICE_NAME, value: store}
        # Or grpc, with port 4317.
        - {name: OTEL_EXPORTER_OTLP_PROTOCOL, value: http/protobuf}
        - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://otlp.telltale-demo-monitoring:4318"}
        readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 2, timeoutSeconds: 5}
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
