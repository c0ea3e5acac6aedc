apiVersion: telltale.dev/v1alpha1
kind: CheckerBundle
metadata: {name: small}
spec:
  workload: {selector: {matchLabels: {app: a}}}
  checkers:
  - name: c
    rules:
    - {assert: "args.s == 'ab'"}
    examples:
    - {name: e, expect: Pass, events: '{"op":"a","args":{"s":"ab","l":[1,2.5,null]},"time":1}'}
