# One etcd, and an application that uses it. Apply it in each namespace.
apiVersion: apps/v1
kind: Deployment
metadata: {name: etcd}
spec:
  selector: {matchLabels: {app: etcd}}
  template:
    metadata: {labels: {app: etcd}}
    spec:
      # etcd would take the Service's ETCD_* variables for settings.
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: etcd
        image: localhost/telltale-demo:0.1.0
        command: [etcd, --data-dir=/data/etcd]
        args: ["--listen-client-urls=http://0.0.0.0:2379", "--advertise-client-urls=http://etcd:2379"]
        readinessProbe: {httpGet: {path: /health, port: 2379}, periodSeconds: 2, timeoutSeconds: 5}
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
        volumeMounts: [{name: data, mountPath: /data}]
      volumes: [{name: data, emptyDir: {medium: Memory}}]
---
apiVersion: v1
kind: Service
metadata: {name: etcd}
spec:
  selector: {app: etcd}
  ports: [{port: 2379}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: etcd-client}
spec:
  selector: {matchLabels: {app: etcd-client}}
  template:
    metadata: {labels: {app: etcd-client}}
    spec:
      terminationGracePeriodSeconds: 1
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: client
        image: localhost/telltale-demo:0.1.0
        command: [etcd-demo-client, run]
        resources: {requests: {cpu: 100m, memory: 32Mi}}
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
