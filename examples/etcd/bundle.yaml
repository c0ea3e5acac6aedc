apiVersion: telltale.dev/v1alpha1
kind: CheckerBundle
metadata: {name: etcd, namespace: telltale-demo-staging}
spec:
  workload:
    selector: {matchLabels: {app: etcd-client}}
  events:
    maxDelay: 1s   # the demo's machine is busy
  rollout:
    # Loose enough to pass in a minute. The defaults, 0.0001 and 24h, are the ones to trust.
    gate: {maxFalsePositiveRate: 0.002, minDuration: 20s}
    stages:
    - {name: staging, namespace: telltale-demo-staging, mode: Shadow}
    - {name: production, namespace: telltale-demo-production, mode: Alerting}

  checkers:
  - name: reads-see-the-last-write
    description: A read returns what was last written. Each pod has keys of its own, and one writer.
    severity: Critical
    scope: Pod
    key: "args.key"
    rules:
    - {ops: [put], update: ["state.value = args.value"]}
    - {ops: [delete], update: ["state.value = null"]}
    - {ops: [get], assert: "result.value == state.value"}
    examples:
    - name: lost-write
      expect: Violation
      events: |
        {"op":"put","args":{"key":"a","value":"1"}}
        {"op":"get","args":{"key":"a"},"result":{"value":null}}

  - name: watch-is-complete
    description: An open watch is told of every change to its key, from its start revision on, within two seconds.
    severity: Critical
    scope: Pod
    key: "args.key"
    afterGap: Reset
    warmup: 0s   # after a reset it only knows of fewer watches and changes, which accuses nobody
    initial: ["state.changes = {}", "state.since = {}", "state.told = {}"]
    retain: {changes: 1m}
    rules:
    - ops: [watch]
      onUnknown: Skip
      update:
      - "state.since[args.watch] = args.from > 0 ? args.from : result.revision + 1"
      - "state.told[args.watch] = {}"
    - name: backlog
      ops: [watch]
      let: ["owed = state.changes.filter(r, r >= state.since[args.watch])"]
      assert: "!(args.watch in state.since) || owed.all(r, r in state.told[args.watch])"
      within: 2s
      messageExpression: >-
        'the watch from revision ' + string(args.from) + ' was never told of ' +
        owed.filter(r, !(r in state.told[args.watch])).map(r, 'revision ' + string(r)).join(', ')
    - ops: [notify]
      if: "args.watch in state.since"
      update: ["state.told[args.watch][result.revision] = true"]
    - ops: [cancel]
      update: ["delete state.since[args.watch]", "delete state.told[args.watch]"]
    - ops: [put, delete]
      if: "op == 'put' || result.deleted > 0"
      onUnknown: Skip
      update: ["state.changes[result.revision] = true"]
    - name: live
      ops: [put, delete]
      if: "size(state.since) > 0 && (op == 'put' || result.deleted > 0)"
      let: ["watches = state.since.filter(w, state.since[w] <= result.revision)"]
      assert: "watches.all(w, !(w in state.since) || result.revision in state.told[w])"
      within: 2s
      messageExpression: "'revision ' + string(result.revision) + ' never reached a watch'"
    examples:
    - name: skipped-delete
      expect: Violation
      events: |
        {"op":"delete","args":{"key":"a"},"result":{"deleted":1,"revision":3},"time":1}
        {"op":"watch","args":{"key":"a","watch":"w","from":3},"result":{"revision":3},"time":2}
        {"op":"tick","time":9}

  # Plausible, and wrong: deleting a key that is not there changes nothing. The gate holds it in staging.
  - name: writes-advance-the-revision
    description: Every write gives the store a higher revision.
    scope: Pod
    key: "session"
    rules:
    - ops: [put, delete]
      assert: "result.revision > state.revision"
      update: ["state.revision = result.revision"]
