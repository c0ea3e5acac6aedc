apiVersion: telltale.dev/v1alpha1
kind: CheckerBundle
metadata: {name: store}
spec:
  workload:
    selector: {matchLabels: {app: store}}
  events:
    sources:
    - name: store-calls
      type: Spans
      complete: true   # the application samples nothing
      if: "'store.key' in span.attributes"
      event:
        args: >-
          {'key': span.attributes['store.key'],
           ?'value': span.name == 'put' ? span.attributes[?'store.value'] : optional.none()}
        result: "span.name == 'get' ? {'value': span.attributes[?'store.value'].orValue(null)} : {}"
  rollout:
    stages:
    - {name: trial, mode: Shadow}

  checkers:
  - name: reads-see-the-last-write
    description: A read returns what was last written. Each pod has a store of its own, and one writer.
    scope: Pod
    key: "args.key"
    rules:
    - {ops: [put], update: ["state.value = args.value"]}
    - {ops: [get], assert: "result.value == state.value"}

  # It has no state, so sampled spans would do for it.
  - name: writes-are-for-users
    description: Nothing is written outside user/.
    rules:
    - {ops: [put], assert: "args.key.startsWith('user/')"}
