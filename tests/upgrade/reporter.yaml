apiVersion: v1
kind: Service
metadata: {name: app}
spec:
  selector: {app: app}
  ports: [{port: 8000}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  replicas: 2
  # A new sidecar has its checkers before an old pod goes.
  minReadySeconds: 3
  strategy: {rollingUpdate: {maxUnavailable: 0, maxSurge: 2}}
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      containers:
      - name: app
        image: localhost/telltale-otel:0.1.0
        command: [python, -B, /code/reporter.py]
        env: [{name: PYTHONPATH, value: /client}]
        resources: {requests: {cpu: 50m}}
        readinessProbe: {tcpSocket: {port: 8000}, periodSeconds: 1, timeoutSeconds: 5}
        volumeMounts: [{name: code, mountPath: /code}, {name: client, mountPath: /client/telltale}]
      volumes: [{name: code, configMap: {name: code}}, {name: client, configMap: {name: client}}]
