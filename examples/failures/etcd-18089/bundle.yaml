apiVersion: telltale.dev/v1alpha1
kind: CheckerBundle
metadata: {name: etcd-18089}
spec:
  workload:
    selector: {matchLabels: {app: etcd-client}}
  checkers:
  - name: watch-is-complete
    description: An open watch is told of every change to its key at or after its start revision.
    severity: Critical
    key: "args.key"
    afterGap: Reset
    initial: ["state.changes = {}", "state.since = {}", "state.told = {}"]
    rules:
    - ops: [watch]
      update:
      - "state.since[args.watch] = args.from > 0 ? args.from : result.revision + 1"
      - "state.told[args.watch] = {}"
    - name: backlog
      ops: [watch]
      let: ["owed = state.changes.filter(r, r >= state.since[args.watch])"]
      assert: "!(args.watch in state.since) || owed.all(r, r in state.told[args.watch])"
      within: 2s
      messageExpression: "'watch ' + args.watch + ' missed a past change of ' + args.key"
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
  - name: watch-is-ordered
    description: The revisions that one watch is told of only go up.
    key: "[session, args.watch]"
    rules:
    - ops: [watch]
      update: ["state.last = args.from > 0 ? args.from - 1 : result.revision"]
    - ops: [notify]
      assert: "result.revision > state.last"
      update: ["state.last = result.revision"]
