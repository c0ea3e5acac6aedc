apiVersion: telltale.dev/v1alpha1
kind: CheckerBundle
metadata: {name: zookeeper-4466}
spec:
  workload:
    selector: {matchLabels: {app: zookeeper-client}}
  checkers:
  - name: persistent-watch-is-complete
    description: A persistent watch gets one notification for each change that it covers, while its session stays connected.
    severity: Critical
    # No key: a write concerns the watches of all its ancestors. Notifications carry no zxid, so they are counted.
    afterGap: Reset
    initial: ["state.watches = {}", "state.told = {}", "state.writes = {}"]
    rules:
    - ops: [addWatch]
      onUnknown: Skip
      update:
      - "state.watches[session][args.path] = {'since': end, 'recursive': args.recursive}"
      - "state.told[session][args.path] = {}"
    - ops: [removeWatch]
      outcomes: [ok, unknown]
      update: ["delete state.watches[session][args.path]", "delete state.told[session][args.path]"]
    - ops: [close, expired, disconnected, telltale.exit]
      outcomes: [ok, unknown]
      update: ["delete state.watches[session]", "delete state.told[session]"]
    - ops: [notify]
      if: "session in state.told && args.path in state.told[session] && result.type != 'NodeChildrenChanged'"
      let: ["told = state.told[session][args.path]"]
      update: ["state.told[session][args.path][result.path] = (result.path in told ? told[result.path] : 0) + 1"]
    # Start times, not a count: a write that overlaps addWatch is not owed to that watch.
    - ops: [create, create2, setData, delete]
      onUnknown: Skip
      if: "size(state.watches) > 0"
      update: ["state.writes[args.path] = (args.path in state.writes ? state.writes[args.path] : []) + [start]"]
    - ops: [create, create2, setData, delete]
      if: "size(state.watches) > 0"
      let: ["starts = state.writes[args.path]"]
      assert: >-
        state.watches.all(s, state.watches[s].all(root,
          !(args.path == root || state.watches[s][root].recursive && (root == '/' || args.path.startsWith(root + '/')))
          || (args.path in state.told[s][root] ? state.told[s][root][args.path] : 0)
             >= size(starts.filter(t, t > state.watches[s][root].since))))
      within: 2s
      messageExpression: "op + ' of ' + args.path + ' never reached a watch that covers it'"
