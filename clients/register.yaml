# The bundle that both clients' tests give the sidecar.
apiVersion: telltale.dev/v1alpha1
kind: CheckerBundle
metadata: {name: clients}
spec:
  workload: {selector: {matchLabels: {app: clients}}}
  checkers:
  - name: register
    scope: Pod
    rules:
    - {ops: [put], update: ["state.value = args.value"]}
    - {ops: [get], assert: "result == state.value"}
