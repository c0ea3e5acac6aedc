# A primary and its replica, with no persistence. The Service `redis` names the one that clients use.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: redis}
spec:
  replicas: 2
  serviceName: members
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: redis}}
  template:
    metadata: {labels: {app: redis}}
    spec:
      terminationGracePeriodSeconds: 10
      containers:
      - name: redis
        image: local.test/redis:1
        command: [busybox, sh, -c]
        args:
        - |
          [ "$HOSTNAME" = redis-0 ] || set -- --replicaof redis-0.members 6379
          exec redis-server --save '' --dir /data --protected-mode no --repl-diskless-sync-delay 0 "$@"
        readinessProbe: {tcpSocket: {port: 6379}, periodSeconds: 1, timeoutSeconds: 5}
        volumeMounts: [{name: data, mountPath: /data}]
      volumes: [{name: data, emptyDir: {medium: Memory}}]
---
apiVersion: v1
kind: Service
metadata: {name: members}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: redis}
---
apiVersion: v1
kind: Service
metadata: {name: redis}
spec:
  selector: {statefulset.kubernetes.io/pod-name: redis-0}
  ports: [{port: 6379}]
