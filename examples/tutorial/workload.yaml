# prices.py, and client.py as its traffic. The code and Telltale's Python client come from two ConfigMaps, so that there
# is no image to build: see docs/tutorial.md.
apiVersion: apps/v1
kind: Deployment
metadata: {name: prices}
spec:
  selector: {matchLabels: {app: prices}}
  template:
    metadata: {labels: {app: prices}}
    spec:
      terminationGracePeriodSeconds: 1
      securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: prices
        image: localhost/telltale-otel:0.1.0
        command: [python, /code/prices.py]
        env: [{name: PYTHONPATH, value: /client}]
        readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 2, timeoutSeconds: 5}
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
        volumeMounts:
        - {name: code, mountPath: /code}
        - {name: client, mountPath: /client/telltale}
      - name: customers
        image: localhost/telltale-otel:0.1.0
        command: [python, /code/client.py]
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
        volumeMounts:
        - {name: code, mountPath: /code}
      volumes:
      - {name: code, configMap: {name: prices}}
      - {name: client, configMap: {name: telltale-client}}
