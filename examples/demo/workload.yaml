# One etcd, and a client that knows nothing of Telltale: etcdctl, in a shell script. Apply it in each namespace.
apiVersion: apps/v1
kind: Deployment
metadata: {name: etcd}
spec:
  strategy: {type: Recreate}
  selector: {matchLabels: {app: etcd}}
  template:
    metadata: {labels: {app: etcd}}
    spec:
      # etcd would take the Service's ETCD_* variables for settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 2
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
apiVersion: v1
kind: ConfigMap
metadata: {name: etcd-client}
data:
  run: |
    for key in a b; do
      while sleep 1; do timeout 20 etcdctl watch $key; done >/dev/null &
    done
    turn=0
    while sleep 0.1; do
      turn=$((turn + 1))
      for key in a b; do
        etcdctl put $key $turn
        etcdctl get $key
      done >/dev/null
      etcdctl del absent >/dev/null
      # A checker pages only on operations that it has met in Shadow, so old history is compacted here too.
      [ $((turn % 10)) != 0 ] || etcdctl compaction $((turn / 10)) >/dev/null 2>&1
    done
  # Resumes a watch at a delete that was just compacted: etcd-io/etcd#18089.
  trigger: |
    revision() { etcdctl "$@" --write-out fields | while read -r name _ value; do [ "$name" != '"Revision"' ] || echo "$value"; done; }
    echo "put      revision $(revision put leader one)"
    deleted=$(revision del leader)
    echo "delete   revision $deleted"
    echo "put      revision $(revision put leader two)"
    etcdctl compaction --physical "$deleted"
    echo "watch    from $deleted: no error, and told only of" $(timeout 3 etcdctl watch leader --rev "$deleted")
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
        command: [sh, /client/run]
        env: [{name: ETCDCTL_ENDPOINTS, value: "http://etcd:2379"}]
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
        volumeMounts: [{name: client, mountPath: /client}]
      volumes: [{name: client, configMap: {name: etcd-client}}]
