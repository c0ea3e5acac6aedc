apiVersion: telltale.dev/v1alpha1
kind: CheckerBundle
metadata: {name: zookeeper}
spec:
  workload:
    selector: {matchLabels: {app: zookeeper-client}}
  events: {maxDelay: 1s}
  params:
    # The examples use the paths under /example, which are always checked, so that they hold whatever is set here.
    # The paths under which only this workload creates and deletes, and which all its sessions may read.
    prefix: "'/'"
    # How far the clocks of two pods may differ.
    skew: "duration('100ms')"
    # How long a node may be seen after its session has expired. Keep it above the servers' maxSessionTimeout, and under 50m.
    cleanup: "duration('2m')"
    # The blocks of 32 zxids in which one reply is checked.
    blocks: "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31]"
  # Zxids order everything, so no checker waits for a notification by the clock.
  checkers:
  - name: sessions-never-go-back
    description: A session never sees an older state than it has seen, on any server, and its writes apply in the order sent.
      https://zookeeper.apache.org/doc/r3.10.0/developer/programmers-guide/consistency-guarantees/
    severity: Critical
    scope: Pod
    key: "[session, result.sessionId]"
    afterGap: Reset
    warmup: 0s
    retain: {zxid: 1h}
    rules:
    - ops: [zk.read, zk.write]
      if: "has(state.zxid)"
      assert: "op == 'zk.write' && size(result.triggers) > 0 ? result.zxid > state.zxid : result.zxid >= state.zxid"
      messageExpression: "'%s was answered at zxid 0x%x, after this session had seen 0x%x'.format([args.call, result.zxid, state.zxid])"
    - {ops: [zk.read, zk.write], onUnknown: Skip, update: ["state.zxid = result.zxid"]}
    examples:
    - name: forwards
      expect: Pass
      events: |
        {"op":"zk.read","args":{"call":"getData"},"result":{"sessionId":1,"zxid":7},"time":1}
        {"op":"zk.write","args":{"call":"setData"},"result":{"sessionId":1,"zxid":8,"triggers":[{"type":"CHANGED","path":"/a"}]},"time":2}
    - name: backwards
      expect: Violation
      events: |
        {"op":"zk.read","args":{"call":"getData"},"result":{"sessionId":1,"zxid":7},"time":1}
        {"op":"zk.read","args":{"call":"getData"},"result":{"sessionId":1,"zxid":6},"time":2}
  - name: writes-follow-real-time
    description: A write gets a higher zxid than any that was seen before it began. Reads may lag.
      https://zookeeper.apache.org/doc/r3.10.0/developer/programmers-guide/consistency-guarantees/
    severity: Critical
    scope: Workload
    order: Reported
    key: "args.ensemble"
    afterGap: Reset
    warmup: 0s
    initial: ["state.recent = []", "state.sparse = []"]
    retain: {recent: 1h, sparse: 1h}
    rules:
    - ops: [zk.write]
      onUnknown: Skip
      if: "size(result.triggers) > 0 && has(state.recent) && size(state.recent) > 0"
      let: ["floor = ([0] + (state.sparse + state.recent).map(m, (m.node == node ? m.end : m.end + params.skew) < start, m.zxid)).max()"]
      assert: "result.zxid > floor"
      messageExpression: "'%s got zxid 0x%x, after 0x%x had been seen'.format([args.call, result.zxid, floor])"
      update: ["state.recent = result.zxid > floor ? state.recent : []", "state.sparse = result.zxid > floor ? state.sparse : []"]
    # On a busy ensemble all the recent marks overlap the write, so some older ones are kept too.
    - ops: [zk.read, zk.write]
      onUnknown: Skip
      let: ["recent = state.?recent.orValue([])", "sparse = state.?sparse.orValue([])", "mark = {'zxid': result.zxid, 'end': end, 'node': node}"]
      update:
      - "state.recent = recent.exists(m, m.zxid >= result.zxid) ? recent : recent.transformList(i, m, i >= size(recent) - 7, m) + [mark]"
      - "state.sparse = sparse.exists(m, m.end + duration('250ms') > end) ? sparse : sparse.transformList(i, m, i >= size(sparse) - 7, m) + [mark]"
    examples:
    - name: new-zxid
      expect: Pass
      events: |
        {"op":"zk.read","args":{"ensemble":""},"result":{"zxid":7},"time":1}
        {"op":"zk.write","args":{"ensemble":"","call":"setData"},"result":{"zxid":8,"triggers":[{"type":"CHANGED","path":"/a"}]},"time":2}
    - name: history-was-lost
      expect: Violation
      events: |
        {"op":"zk.read","args":{"ensemble":""},"result":{"zxid":7},"time":1}
        {"op":"zk.write","args":{"ensemble":"","call":"setData"},"result":{"zxid":5,"triggers":[{"type":"CHANGED","path":"/a"}]},"time":2}
  - name: reads-match-the-writes
    description: A read at a zxid shows the last change of its node up to that zxid, with the same data and owner on every server.
      https://zookeeper.apache.org/doc/r3.10.0/developer/programmers-guide/consistency-guarantees/
    severity: Critical
    scope: Workload
    order: Reported
    key: "[args.ensemble, item.path]"
    afterGap: Reset
    warmup: 0s
    retain: {spans: 10m}
    rules:
    # A fact says that the node stayed as it was from `mod` to `at`. Facts that overlap must agree.
    - ops: [zk.read, zk.write]
      onUnknown: Skip
      each: "result.facts"
      if: "has(state.spans)"
      let:
      - "clashes = state.spans.filter(s, s.mod <= item.at && item.mod <= s.at && (s.exists != item.exists
        || s.exists && (s.mod != item.mod || s.owner != item.owner || s.value != '' && s.value != item.?value.orValue(s.value))))"
      assert: "size(clashes) == 0"
      messageExpression: "'what was seen of %s from zxid 0x%x to 0x%x differs from what was seen from 0x%x to 0x%x'.format([item.path, item.mod, item.at, clashes[0].mod, clashes[0].at])"
      update: ["state.spans = size(clashes) == 0 ? state.spans : []"]
    - ops: [zk.read, zk.write]
      onUnknown: Skip
      each: "result.facts"
      let: ["same = state.?spans.orValue([]).filter(s, s.mod == item.mod)", "others = state.?spans.orValue([]).filter(s, s.mod != item.mod)"]
      update:
      - "state.spans = others.transformList(i, s, i >= size(others) - 11, s) + [{'mod': item.mod, 'at': ([item.at] + same.map(s, s.at)).max(),
        'exists': item.exists, 'owner': item.?owner.orValue(0), 'value': item.?value.orValue(size(same) > 0 ? same[0].value : '')}]"
    examples:
    - name: lagging-server
      expect: Pass
      events: |
        {"op":"zk.write","args":{"ensemble":""},"result":{"facts":[{"path":"/a","exists":true,"mod":7,"at":7,"owner":0,"value":"y"}]},"time":1}
        {"op":"zk.read","args":{"ensemble":""},"result":{"facts":[{"path":"/a","exists":true,"mod":5,"at":6,"owner":0,"value":"x"}]},"time":2}
    - name: lost-write
      expect: Violation
      events: |
        {"op":"zk.write","args":{"ensemble":""},"result":{"facts":[{"path":"/a","exists":true,"mod":7,"at":7,"owner":0,"value":"y"}]},"time":1}
        {"op":"zk.read","args":{"ensemble":""},"result":{"facts":[{"path":"/a","exists":true,"mod":5,"at":9,"owner":0,"value":"x"}]},"time":2}
  - name: nodes-do-not-vanish
    description: A node stays until it is deleted, and an ephemeral one as long as its session. It needs every deleter under params.prefix.
      https://zookeeper.apache.org/doc/r3.10.0/developer/programmers-guide/data-model/
    severity: Critical
    scope: Workload
    order: Reported
    # No key: the proof joins a node, a listing of its parent, and its owner's session.
    afterGap: Reset
    initial: ["state.live = {}", "state.open = {}"]
    retain: {live: 1h, deleted: 2m, open: 2h, reached: 5m, missing: 5m}
    rules:
    - {ops: [telltale.start], update: ["state.isWarm = true"]}
    - {ops: [zk.write], outcomes: [started, unknown], if: "size(args.deletes) > 0", update: ["state.open[[session, id]] = args.deletes"]}
    - {ops: [zk.write], onUnknown: Skip, each: "args.deletes.map(p, [args.ensemble, p])", update: ["state.deleted[item] = [result.zxid, state.?deleted[?item].orValue(0)].max()"]}
    - {ops: [zk.write], onUnknown: Skip, each: "args.deletes.map(p, [args.ensemble, p])", if: "item in state.live && state.live[item].zxid <= result.zxid", update: ["delete state.live[item]"]}
    - {ops: [zk.write], outcomes: [ok, fail], onUnknown: Skip, update: ["delete state.open[[session, id]]"]}
    # A session that is answered at a zxid had not ended by then.
    - {ops: [zk.read, zk.write, zk.ping], onUnknown: Skip, if: "op == 'zk.ping' || args.call != 'close'", update: ["state.reached[[args.ensemble, result.sessionId]] = result.zxid"]}
    - name: read
      ops: [zk.read]
      each: "result.facts"
      if: "[args.ensemble, item.path] in state.live && state.live[[args.ensemble, item.path]].zxid <= item.at"
      let: ["k = [args.ensemble, item.path]", "was = state.live[k]", "mayHaveEnded = was.owner != 0 && state.?reached[?[k[0], was.owner]].orValue(0) < item.at"]
      assert: "item.exists || mayHaveEnded || state.?deleted[?k].orValue(0) > was.zxid || size(state.open) > 2000 || state.open.exists(w, paths, k[1] in paths)"
      withinExpression: "params.skew"
      messageExpression: "'%s was made at zxid 0x%x and is gone at 0x%x, but nothing deleted it'.format([item.path, was.zxid, item.at])"
    - name: list
      ops: [zk.read]
      if: "has(result.children) && size(state.live) <= 1000 && state.live.exists(k, was, was.parent == args.path)"
      let:
      - "listed = result.children.transformMapEntry(i, name, {name: true})"
      - "lacking = state.live.transformMap(k, was, was.parent == args.path && k[0] == args.ensemble && was.zxid <= result.zxid
        && !(was.name in listed) && (was.owner == 0 || state.?reached[?[k[0], was.owner]].orValue(0) >= result.zxid), was)"
      assert: "size(lacking) * size(state.open) > 10000 || lacking.all(k, was, state.?deleted[?k].orValue(0) > was.zxid || state.open.exists(w, paths, k[1] in paths))"
      withinExpression: "params.skew"
      messageExpression: "'a listing at zxid 0x%x lacks a node that nothing deleted, among %s'.format([result.zxid, lacking.map(k, k[1])])"
    # Whether another session's ephemeral went too soon shows when that session is next answered.
    - name: owner-lives
      ops: [zk.read, zk.write, zk.ping]
      onUnknown: Skip
      if: "(op == 'zk.ping' || args.call != 'close') && [args.ensemble, result.sessionId] in state.missing && state.missing[[args.ensemble, result.sessionId]].at <= result.zxid"
      let: ["was = state.missing[[args.ensemble, result.sessionId]]", "k = [args.ensemble, was.path]", "isLive = k in state.live && state.live[k].zxid == was.zxid"]
      assert: "!isLive || state.?deleted[?k].orValue(0) > was.zxid || size(state.open) > 2000 || state.open.exists(w, paths, k[1] in paths)"
      withinExpression: "params.skew"
      messageExpression: "'%s was gone at zxid 0x%x, but its session lives and nothing deleted it'.format([was.path, was.at])"
      update: ["delete state.missing[[args.ensemble, result.sessionId]]"]
    - ops: [zk.read]
      onUnknown: Skip
      each: "result.facts.map(f, !f.exists, [args.ensemble, f.path])"
      if: "item in state.live && state.live[item].zxid <= result.zxid && (state.live[item].owner == 0 || state.?reached[?[item[0], state.live[item].owner]].orValue(0) >= result.zxid)"
      update: ["delete state.live[item]"]
    - ops: [zk.read]
      onUnknown: Skip
      each: "result.facts.map(f, !f.exists, [args.ensemble, f.path])"
      if: "item in state.live && state.live[item].zxid <= result.zxid"
      update: ["state.missing[[args.ensemble, state.live[item].owner]] = {'path': item[1], 'zxid': state.live[item].zxid, 'at': result.zxid}"]
    - ops: [zk.write]
      onUnknown: Skip
      each: "result.made.filter(n, n.isPlain && (n.path.startsWith(params.prefix) || n.path.startsWith('/example/')))"
      if: "has(state.isWarm) && end - start < duration('1m') && state.?deleted[?[args.ensemble, item.path]].orValue(0) <= result.zxid && size(state.live) < 5000"
      update: ["state.live[[args.ensemble, item.path]] = {'zxid': result.zxid, 'owner': item.owner, 'parent': item.parent, 'name': item.path.substring(item.path.lastIndexOf('/') + 1)}"]
    examples:
    - name: its-session-may-have-ended
      expect: Pass
      events: |
        {"op":"tick","time":1}
        {"op":"zk.write","args":{"ensemble":"","call":"create","deletes":[]},"result":{"sessionId":1,"zxid":7,"made":[{"path":"/example/a","parent":"/example","owner":1,"isPlain":true}]},"time":20}
        {"op":"zk.read","args":{"ensemble":"","call":"exists"},"result":{"sessionId":2,"zxid":8,"facts":[{"path":"/example/a","exists":false,"at":8}]},"time":21}
    - name: its-session-lives
      expect: Violation
      events: |
        {"op":"tick","time":1}
        {"op":"zk.write","args":{"ensemble":"","call":"create","deletes":[]},"result":{"sessionId":1,"zxid":7,"made":[{"path":"/example/a","parent":"/example","owner":1,"isPlain":true}]},"time":20}
        {"op":"zk.read","args":{"ensemble":"","call":"exists"},"result":{"sessionId":2,"zxid":8,"facts":[{"path":"/example/a","exists":false,"at":8}]},"time":21}
        {"op":"zk.ping","args":{"ensemble":""},"result":{"sessionId":1,"zxid":8},"time":22}
        {"op":"tick","time":90}
  - name: ephemerals-end-with-their-session
    description: When a session is closed or expires, its ephemeral nodes are deleted.
      https://zookeeper.apache.org/doc/r3.10.0/developer/programmers-guide/data-model/
    severity: Critical
    scope: Workload
    order: Reported
    afterGap: Reset
    warmup: 0s
    retain: {closedAt: 1h, hasExpired: 1h, seen: 1h}
    rules:
    - {ops: [zk.write], onUnknown: Skip, key: "[args.ensemble, result.sessionId]", if: "args.call == 'close'", update: ["state.closedAt = result.zxid"]}
    - {ops: [zk.expired], onUnknown: Skip, key: "[args.ensemble, result.sessionId]", update: ["state.hasExpired = true"]}
    # An expiry has no zxid, and a new leader gives every session more time. So the node must linger under one leader.
    - ops: [zk.read]
      onUnknown: Skip
      each: "result.facts.filter(f, f.exists && f.owner != 0)"
      key: "[args.ensemble, item.owner]"
      if: "has(state.hasExpired) && !(item.at / 4294967296 in state.seen)"
      update: ["state.seen[item.at / 4294967296] = {'end': end, 'at': item.at}"]
    - ops: [zk.read]
      each: "result.facts.filter(f, f.exists && f.owner != 0)"
      key: "[args.ensemble, item.owner]"
      assert: "(!has(state.closedAt) || item.at < state.closedAt) && (!(item.at / 4294967296 in state.seen)
        || item.at <= state.seen[item.at / 4294967296].at || start < state.seen[item.at / 4294967296].end + params.cleanup)"
      messageExpression: "'%s is there at zxid 0x%x, though its session has ended'.format([item.path, item.at])"
    examples:
    - name: lagging-server
      expect: Pass
      events: |
        {"op":"zk.write","args":{"ensemble":"","call":"close"},"result":{"sessionId":1,"zxid":8},"time":1}
        {"op":"zk.read","args":{"ensemble":""},"result":{"facts":[{"path":"/a","exists":true,"owner":1,"at":7}]},"time":2}
    - name: outlives-a-close
      expect: Violation
      events: |
        {"op":"zk.write","args":{"ensemble":"","call":"close"},"result":{"sessionId":1,"zxid":8},"time":1}
        {"op":"zk.read","args":{"ensemble":""},"result":{"facts":[{"path":"/a","exists":true,"owner":1,"at":8}]},"time":2}
    - name: outlives-an-expiry
      expect: Violation
      events: |
        {"op":"zk.expired","args":{"ensemble":""},"result":{"sessionId":1},"time":1}
        {"op":"zk.read","args":{"ensemble":""},"result":{"facts":[{"path":"/a","exists":true,"owner":1,"at":8}]},"time":2}
        {"op":"zk.read","args":{"ensemble":""},"result":{"facts":[{"path":"/a","exists":true,"owner":1,"at":9}]},"time":3500}
  - name: sequence-numbers-rise
    description: Under one parent, a later sequential node has a higher number. It needs every creator under params.prefix.
      https://zookeeper.apache.org/doc/r3.10.0/developer/programmers-guide/data-model/
    severity: Critical
    scope: Workload
    order: Reported
    afterGap: Reset
    initial: ["state.open = {}"]
    retain: {numbers: 2m, madeAt: 4m, open: 30m}
    rules:
    # A parent that is made anew counts from zero.
    - {ops: [zk.write], outcomes: [started, unknown], each: "args.creates", key: "[args.ensemble, item]", update: ["state.open[[session, id]] = true"]}
    - {ops: [zk.write], onUnknown: Skip, each: "args.creates + result.made.map(n, n.?owner.orValue(0) == 0, n.path)", key: "[args.ensemble, item]", update: ["state.madeAt = [result.zxid, state.?madeAt.orValue(0)].max()"]}
    - {ops: [zk.write], outcomes: [ok, fail], onUnknown: Skip, each: "args.creates", key: "[args.ensemble, item]", update: ["delete state.open[[session, id]]"]}
    - ops: [zk.write]
      onUnknown: Skip
      each: "result.made.filter(n, has(n.number) && n.number < 2147483647 && ((n.parent + '/').startsWith(params.prefix) || n.path.startsWith('/example/')))"
      key: "[args.ensemble, item.parent]"
      if: "has(state.numbers) && size(state.open) == 0"
      let:
      - "clashes = state.numbers.filter(n, [n.zxid, result.zxid].min() > state.?madeAt.orValue(0)
        && (n.number == item.number || n.zxid != result.zxid && (n.zxid < result.zxid) != (n.number < item.number)))"
      assert: "clashes.all(n, size(state.open) > 0 || [n.zxid, result.zxid].min() <= state.?madeAt.orValue(0))"
      withinExpression: "params.skew"
      messageExpression: "'%s was made at zxid 0x%x, but number %d was given out at 0x%x'.format([item.path, result.zxid, clashes[0].number, clashes[0].zxid])"
      update: ["state.numbers = size(clashes) == 0 ? state.numbers : []"]
    # Older numbers are dropped, since they must not outlast the record of a new parent.
    - ops: [zk.write]
      onUnknown: Skip
      each: "result.made.filter(n, has(n.number) && n.number < 2147483647 && ((n.parent + '/').startsWith(params.prefix) || n.path.startsWith('/example/')))"
      key: "[args.ensemble, item.parent]"
      let: ["numbers = state.?numbers.orValue([]).filter(n, end - n.start < duration('1m'))"]
      update: ["state.numbers = numbers.transformList(i, n, i >= size(numbers) - 7, n) + [{'zxid': result.zxid, 'number': item.number, 'start': start}]"]
    examples:
    - name: answered-out-of-order
      expect: Pass
      events: |
        {"op":"zk.write","args":{"ensemble":"","creates":["/example/n"]},"result":{"zxid":8,"made":[{"path":"/example/n0000000004","parent":"/example","number":4}]},"time":1}
        {"op":"zk.write","args":{"ensemble":"","creates":["/example/n"]},"result":{"zxid":7,"made":[{"path":"/example/n0000000003","parent":"/example","number":3}]},"time":20}
    - name: number-is-reused
      expect: Violation
      events: |
        {"op":"zk.write","args":{"ensemble":"","creates":["/example/n"]},"result":{"zxid":8,"made":[{"path":"/example/n0000000004","parent":"/example","number":4}]},"time":1}
        {"op":"zk.write","args":{"ensemble":"","creates":["/example/n"]},"result":{"zxid":11,"made":[{"path":"/example/n0000000004","parent":"/example","number":4}]},"time":20}
        {"op":"tick","time":90}
  - name: one-shot-watches-fire
    description: A session is told of a change that it watches before it gets any reply from after that change.
      https://zookeeper.apache.org/doc/r3.10.0/developer/programmers-guide/watches/
    severity: Critical
    scope: Workload
    order: Reported
    # No key: a write concerns every connection that watches its node, and a reply every node that its connection watches.
    afterGap: Reset
    warmup: 0s
    initial: ["state.due = {}"]
    retain: {armed: 1h, due: 2m, connected: 2m, wasTold: 2m}
    # `armed` and `due` map a node's data or children to connections, and those to the zxid of the watch or of the change.
    rules:
    - ops: [zk.notify]
      onUnknown: Skip
      each: "(args.type == 'DELETED' ? ['data', 'children'] : args.type == 'CHILD' ? ['children'] : ['data']).map(kind, [args.ensemble, kind, args.path])"
      if: "item in state.due || item in state.armed && [session, result.connection] in state.armed[item]"
      let: ["c = [session, result.connection]"]
      update: ["delete state.armed[item][c]", "delete state.due[item][c]", "state.wasTold[c] = true"]
    - ops: [zk.write]
      onUnknown: Skip
      each: "result.triggers.map(t, t.type != 'CHILD', [args.ensemble, 'data', t.path])
        + result.triggers.map(t, t.type in ['CHILD', 'DELETED'], [args.ensemble, 'children', t.path])"
      if: "item in state.armed && state.armed[item].exists(c, zxid, zxid < result.zxid)"
      update: ["state.due[item] = state.armed[item].transformMap(c, zxid, zxid < result.zxid && c in state.connected, [result.zxid, state.due[?item][?c].orValue(result.zxid)].min())"]
    # A read shows a change too, whoever made it.
    - ops: [zk.read]
      onUnknown: Skip
      each: "result.facts.map(f, f.exists, {'target': [args.ensemble, 'data', f.path], 'mod': f.mod})"
      if: "item.target in state.armed && state.armed[item.target].exists(c, zxid, zxid < item.mod)"
      update: ["state.due[item.target] = state.armed[item.target].transformMap(c, zxid, zxid < item.mod && c in state.connected, [item.mod, state.due[?item.target][?c].orValue(item.mod)].min())"]
    - ops: [zk.read, zk.write, zk.ping]
      onUnknown: Skip
      if: "(op == 'zk.ping' || args.call != 'close') && [session, result.connection] in state.connected
        && ([session, result.connection] in state.wasTold || state.due.exists(target, owed, [session, result.connection] in owed))"
      let: ["c = [session, result.connection]", "missed = state.due.filter(target, c in state.due[target] && state.due[target][c] <= result.zxid)"]
      assert: "size(missed) == 0"
      messageExpression: "'the session reached zxid 0x%x, and its watch on the %s of %s has not fired'.format([result.zxid, missed[0][1], missed[0][2]])"
      update:
      - "delete state.wasTold[c]"
      - "state.due = state.due.transformMap(target, owed, size(owed) > 0 && owed.exists(other, other in state.connected), target in missed ? owed.transformMap(other, zxid, other != c, zxid) : owed)"
    - {ops: [zk.read, zk.write, zk.ping], onUnknown: Skip, if: "[session, result.connection] in state.connected", update: ["state.connected[[session, result.connection]] = true"]}
    - ops: [zk.read]
      onUnknown: Skip
      if: "result.arms != null && ((args.path + '/').startsWith(params.prefix) || args.path.startsWith('/example/'))
        && size(state.?armed.orValue({})) < 5000 && size(state.due) < 1000"
      let: ["c = [session, result.connection]", "target = [args.ensemble, result.arms, args.path]", "others = state.?armed[?target].orValue({})"]
      update: ["state.connected[c] = true", "state.armed[target] = others.transformMap(other, zxid, other in state.connected, zxid)", "state.armed[target][c] = others[?c].orValue(result.zxid)"]
    - {ops: [zk.notify], onUnknown: Skip, each: "['data', 'children'].map(kind, [args.ensemble, kind, args.path])", if: "item in state.armed && size(state.armed[item]) == 0", update: ["delete state.armed[item]", "delete state.due[item]"]}
    examples:
    - name: told-a-minute-later
      expect: Pass
      events: |
        {"op":"zk.read","args":{"ensemble":"","call":"exists","path":"/example/a"},"result":{"connection":1,"zxid":7,"facts":[],"arms":"data"},"session":"w","time":1}
        {"op":"zk.write","args":{"ensemble":"","call":"create"},"result":{"connection":1,"zxid":8,"triggers":[{"type":"CREATED","path":"/example/a"}]},"time":2}
        {"op":"zk.notify","args":{"ensemble":"","type":"CREATED","path":"/example/a"},"result":{"connection":1},"session":"w","time":62}
        {"op":"zk.ping","args":{"ensemble":""},"result":{"connection":1,"zxid":8},"session":"w","time":63}
    - name: never-told
      expect: Violation
      events: |
        {"op":"zk.read","args":{"ensemble":"","call":"exists","path":"/example/a"},"result":{"connection":1,"zxid":7,"facts":[],"arms":"data"},"session":"w","time":1}
        {"op":"zk.write","args":{"ensemble":"","call":"create"},"result":{"connection":1,"zxid":8,"triggers":[{"type":"CREATED","path":"/example/a"}]},"time":2}
        {"op":"zk.ping","args":{"ensemble":""},"result":{"connection":1,"zxid":8},"session":"w","time":3}
  - name: persistent-watches-miss-nothing
    description: A persistent watch is told of each change that it covers before its session gets any reply from after that change.
      https://zookeeper.apache.org/doc/r3.10.0/developer/programmers-guide/watches/
    severity: Critical
    scope: Workload
    order: Reported
    afterGap: Reset
    warmup: 0s
    retain: {changes: 1m, spans: 30s}
    # Changes are filed by blocks of 32 zxids. Notifications carry no zxid, so those between two replies are counted.
    rules:
    - name: change-then-reply
      ops: [zk.progress]
      each: "params.blocks.map(i, (result.after + 1) / 32 + i <= result.through / 32, (result.after + 1) / 32 + i)"
      key: "[args.ensemble, item]"
      if: "has(state.changes) && state.changes.exists(c, c.zxid > result.after && c.zxid <= result.through && args.watches.exists(w,
        w.recursive ? c.type != 'CHILD' && (w.path == '/' || (c.path + '/').startsWith(w.path + '/')) : c.path == w.path))"
      let:
      - "owed = state.changes.map(c, c.zxid > result.after && c.zxid <= result.through && args.watches.exists(w,
        w.recursive ? c.type != 'CHILD' && (w.path == '/' || (c.path + '/').startsWith(w.path + '/')) : c.path == w.path), c.name)"
      - "missed = owed.filter(name, size(owed.filter(other, other == name)) > result.told[?name].orValue(0))"
      assert: "size(missed) == 0"
      messageExpression: "'the session reached zxid 0x%x, and its persistent watch has missed %s'.format([result.through, missed[0]])"
    # The writer may hear of its change after the watcher has passed it.
    - ops: [zk.progress]
      onUnknown: Skip
      key: "[args.ensemble, result.through / 32]"
      let: ["spans = state.?spans.orValue([])"]
      update: ["state.spans = spans.transformList(i, s, i >= size(spans) - 15, s) + [{'after': result.after, 'through': result.through, 'watches': args.watches, 'told': result.told}]"]
    - name: reply-then-change
      ops: [zk.write]
      each: "result.triggers.filter(t, (t.path + '/').startsWith(params.prefix) || t.path.startsWith('/example/'))"
      key: "[args.ensemble, result.zxid / 32]"
      if: "has(state.spans) && state.spans.exists(s, result.zxid > s.after && result.zxid <= s.through && s.watches.exists(w,
        w.recursive ? item.type != 'CHILD' && (w.path == '/' || (item.path + '/').startsWith(w.path + '/')) : item.path == w.path))"
      let: ["name = item.type + ' ' + item.path"]
      assert: >-
        state.spans.all(s, result.zxid <= s.after || result.zxid > s.through
        || !s.watches.exists(w, w.recursive ? item.type != 'CHILD' && (w.path == '/' || (item.path + '/').startsWith(w.path + '/')) : item.path == w.path)
        || size(state.?changes.orValue([]).filter(c, c.name == name && c.zxid > s.after && c.zxid <= s.through && c.zxid != result.zxid)) < s.told[?name].orValue(0))
      messageExpression: "'a session has passed zxid 0x%x, and its persistent watch has missed %s'.format([result.zxid, name])"
    - ops: [zk.write]
      onUnknown: Skip
      each: "result.triggers.filter(t, (t.path + '/').startsWith(params.prefix) || t.path.startsWith('/example/'))"
      key: "[args.ensemble, result.zxid / 32]"
      let: ["changes = state.?changes.orValue([])", "c = {'zxid': result.zxid, 'type': item.type, 'path': item.path, 'name': item.type + ' ' + item.path}"]
      update: ["state.changes = size(changes) >= 96 || c in changes ? changes : changes + [c]"]
    examples:
    - name: every-change
      expect: Pass
      events: |
        {"op":"zk.write","args":{"ensemble":""},"result":{"zxid":8,"triggers":[{"type":"CREATED","path":"/example/a"},{"type":"CHILD","path":"/example"}]},"time":1}
        {"op":"zk.progress","args":{"ensemble":"","watches":[{"path":"/example","recursive":true}]},"result":{"after":7,"through":8,"told":{"CREATED /example/a":1}},"time":2}
    - name: one-of-two
      expect: Violation
      events: |
        {"op":"zk.write","args":{"ensemble":""},"result":{"zxid":8,"triggers":[{"type":"CHANGED","path":"/example/a"}]},"time":1}
        {"op":"zk.write","args":{"ensemble":""},"result":{"zxid":9,"triggers":[{"type":"CHANGED","path":"/example/a"}]},"time":2}
        {"op":"zk.progress","args":{"ensemble":"","watches":[{"path":"/example","recursive":true}]},"result":{"after":7,"through":9,"told":{"CHANGED /example/a":1}},"time":3}
