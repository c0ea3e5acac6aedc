# Three short checkers, to read. `telltale init etcd` prints those to rely on.
apiVersion: telltale.dev/v1alpha1
kind: CheckerBundle
metadata: {name: etcd, namespace: telltale-demo-staging}
spec:
  workload:
    selector: {matchLabels: {app: etcd}}
  events:
    maxDelay: 1s   # the demo's machine is busy
    sources:
    - {name: wire, type: Wire, protocol: Etcd, port: 2379}
  rollout:
    # Loose enough to pass in a minute. The defaults, 0.0001 and 24h, are the ones to trust.
    gate: {maxFalsePositiveRate: 0.05, minDuration: 20s}
    stages:
    - {name: staging, namespace: telltale-demo-staging, mode: Shadow}
    - {name: production, namespace: telltale-demo-production, mode: Alerting}
  functions:
    "changes()": "result.facts.filter(fact, fact.mod == result.revision)"

  checkers:
  - name: reads-see-the-last-write
    description: A read at a revision shows the last change of its key up to that revision.
    severity: Critical
    scope: Pod
    afterGap: Reset
    warmup: 0s   # after a reset it only knows of fewer changes, which accuses nobody
    retain: {revision: 1m}
    rules:
    - ops: [etcd.write]
      onUnknown: Skip
      each: "changes()"
      key: "item.key"
      update: ["state.revision = item.mod"]
    - ops: [etcd.read]
      onUnknown: Skip
      each: "result.facts"
      key: "item.key"
      if: "result.linearizable && item.exists && has(state.revision) && state.revision <= item.at"
      assert: "item.mod >= state.revision"
    examples:
    - name: lost-write
      expect: Violation
      events: |
        {"op":"etcd.write","result":{"revision":3,"facts":[{"key":"a","exists":true,"mod":3,"at":3}]}}
        {"op":"etcd.read","result":{"linearizable":true,"facts":[{"key":"a","exists":true,"mod":2,"at":3}]}}

  - name: watch-is-complete
    description: A watch of a key that reaches a revision has been told of each change before it.
    severity: Critical
    scope: Pod
    afterGap: Reset
    warmup: 0s
    retain: {changes: 1m}
    rules:
    - ops: [etcd.write]
      onUnknown: Skip
      each: "changes()"
      key: "item.key"
      update: ["state.changes[item.mod] = item.exists ? 'put' : 'delete'"]
    - ops: [etcd.notify]
      key: "args.key"
      if: "args.puts && args.deletes && has(state.changes)"
      let: ["missed = state.changes.filter(r, r > result.after && r <= result.through && !result.facts.exists(fact, fact.mod == r))"]
      assert: "size(missed) == 0"
      messageExpression: "'the watch of %s was never told of the %s at revision %d'.format([args.key, state.changes[missed[0]], missed[0]])"
    examples:
    - name: skipped-delete
      expect: Violation
      events: |
        {"op":"etcd.write","result":{"revision":3,"facts":[{"key":"a","exists":false,"mod":3,"at":3}]}}
        {"op":"etcd.notify","args":{"key":"a","puts":true,"deletes":true},"result":{"after":2,"through":4,"facts":[{"key":"a","mod":4}]}}

  # Plausible, and wrong: deleting a key that is not there changes nothing. The gate holds it in staging.
  - name: writes-advance-the-revision
    description: Every write gives the store a higher revision.
    scope: Pod
    rules:
    - ops: [etcd.write]
      onUnknown: Skip
      assert: "result.revision > state.revision"
      update: ["state.revision = result.revision"]
