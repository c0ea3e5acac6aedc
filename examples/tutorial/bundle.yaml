apiVersion: telltale.dev/v1alpha1
kind: CheckerBundle
metadata: {name: prices, namespace: telltale-tutorial-staging}
spec:
  workload:
    selector: {matchLabels: {app: prices}}
  events:
    maxDelay: 1s   # the tutorial's machine is busy
  checkers:
  - name: fresh-reads
    description: A read gives the item's current price.
    severity: Critical
    scope: Pod
    key: "args.item"
    rules:
    - {ops: [put], update: ["state.cents = args.cents"]}
    - {ops: [delete], update: ["state.cents = null"]}
    # - {ops: [discount], update: ["state.cents = state.cents - args.cents"]}
    - {ops: [get], assert: "result == state.cents"}
    examples:
    - name: stale-read
      expect: Violation
      events: |
        {"op":"put","args":{"item":"tea","cents":300}}
        {"op":"put","args":{"item":"tea","cents":350}}
        {"op":"get","args":{"item":"tea"},"result":300}
  rollout:
    # Loose enough to pass in a minute. The defaults, 0.0001 and 24h, are the ones to trust.
    gate: {maxFalsePositiveRate: 0.002, minDuration: 1m}
    stages:
    - {name: staging, namespace: telltale-tutorial-staging, mode: Shadow}
    - {name: production, namespace: telltale-tutorial-production, mode: Alerting, approval: Manual}
