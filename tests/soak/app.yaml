apiVersion: v1
kind: Service
metadata: {name: app}
spec:
  selector: {app: app}
  ports: [{port: 8000}]
---
# A replaced pod keeps its name, which is the harder case for whatever tracks pods.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: app}
spec:
  replicas: $replicas
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      terminationGracePeriodSeconds: 5
      containers:
      - name: app
        image: localhost/telltale-otel:0.1.0
        command: [python, -B, /soak/app.py]
        env:
        - {name: NAMESPACE, value: $namespace}
        - {name: PYTHONPATH, value: /client}
        resources: {requests: {cpu: 100m}}
        readinessProbe: {tcpSocket: {port: 8000}, periodSeconds: 1}
        volumeMounts: [{name: app, mountPath: /soak}, {name: client, mountPath: /client/telltale}]
      volumes: [{name: app, configMap: {name: app}}, {name: client, configMap: {name: client}}]
