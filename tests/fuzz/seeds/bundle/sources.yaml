apiVersion: telltale.dev/v1alpha1
kind: CheckerBundle
metadata: {name: sources}
spec:
  workload: {selector: {matchLabels: {app: a}}}
  events:
    maxDelay: 100ms
    redact: [args.card, result.*.secret, span.attributes.user.id]
    sources:
    - name: db
      type: Spans
      complete: true
      if: "span.attributes['db'] == 'kv'"
      event: {args: "span.attributes", result: "span.events.map(e, e.attributes)", session: "span.scope.name"}
    - {name: own, type: Spans, complete: true}
    - {name: logs, type: Logs, if: "has(log.body.op)", event: {op: "log.body.op", args: "log.body"}}
  checkers:
  - name: register
    order: Linearizable
    key: "args.key"
    rules:
    - {ops: [put], update: ["state.value = args.value"]}
    - {ops: [get], assert: "result.value == state.value"}
  - name: answered
    afterGap: Reset
    warmup: 0s
    retain: {seen: 1m}
    rules:
    - {ops: [get], update: ["state.seen[args.key] = end"]}
    - {ops: [put], assert: "args.key in state.seen || !alive(session)", within: 1s}
