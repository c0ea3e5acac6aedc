apiVersion: telltale.dev/v1alpha1
kind: CheckerBundle
metadata: {name: nats-duplicate}
spec:
  workload:
    selector: {matchLabels: {app: nats-client}}
  checkers:
  - name: one-id-one-message
    description: Every acknowledgement and delivery of a message id names the same stream sequence.
    key: "[args.stream, op == 'publish' ? args.id : result.id]"
    afterGap: Reset
    warmup: 0s
    retain: {seq: 1h}
    rules:
    - ops: [publish, deliver]
      if: "has(state.seq)"
      assert: "result.seq == state.seq"
      messageExpression: "'one id is stored at both ' + string(state.seq) + ' and ' + string(result.seq)"
    - ops: [publish, deliver]
      onUnknown: Skip   # the retry after a time-out is what we check
      if: "!has(state.seq)"
      update: ["state.seq = result.seq"]
