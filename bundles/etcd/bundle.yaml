apiVersion: telltale.dev/v1alpha1
kind: CheckerBundle
metadata: {name: etcd}
spec:
  workload:
    selector: {matchLabels: {app: etcd-client}}
  events: {maxDelay: 1s}
  params:
    # The examples use the key `example`, which is always checked, so that they hold whatever is set here.
    # The keys that only this workload writes. Two checkers need that.
    prefix: "''"
    # How far the clocks of two pods may differ.
    skew: "duration('100ms')"
    # The blocks of 32 revisions in which one notice is checked.
    blocks: "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31]"
  # Most checkers accuse only when two replies contradict each other. A lost event cannot cause that, so they need no warm-up.
  checkers:
  - name: revisions-follow-real-time
    description: A linearizable call sees every revision that was seen before it began, and a write makes a new one.
      https://etcd.io/docs/v3.5/learning/api_guarantees/#strict-serializability
    severity: Critical
    scope: Workload
    order: Reported
    key: "result.cluster"
    afterGap: Reset
    warmup: 0s
    initial: ["state.recent = []", "state.sparse = []"]
    retain: {recent: 1h, sparse: 1h}
    rules:
    - ops: [etcd.read, etcd.write]
      onUnknown: Skip
      if: "result.linearizable && has(state.recent) && size(state.recent) > 0"
      let:
      - "floor = ([0] + (state.sparse + state.recent).map(m, (m.node == node ? m.end : m.end + params.skew) < start, m.revision)).max()"
      - "holds = result.changed ? result.revision > floor : result.revision >= floor"
      assert: "holds"
      messageExpression: "'%s was answered at revision %d, after revision %d had been seen'.format([args.call, result.revision, floor])"
      update: ["state.recent = holds ? state.recent : []", "state.sparse = holds ? state.sparse : []"]
    # On a busy cluster all the recent marks overlap the call, so some older ones are kept too.
    - ops: [etcd.read, etcd.write]
      onUnknown: Skip
      let: ["recent = state.?recent.orValue([])", "sparse = state.?sparse.orValue([])", "mark = {'revision': result.revision, 'end': end, 'node': node}"]
      update:
      - "state.recent = recent.exists(m, m.revision >= result.revision) ? recent : recent.transformList(i, m, i >= size(recent) - 7, m) + [mark]"
      - "state.sparse = sparse.exists(m, m.end + duration('250ms') > end) ? sparse : sparse.transformList(i, m, i >= size(sparse) - 7, m) + [mark]"
    examples:
    - name: current-read
      expect: Pass
      events: |
        {"op":"etcd.write","args":{"call":"Put"},"result":{"cluster":"c","revision":7,"changed":true,"linearizable":true},"time":1}
        {"op":"etcd.read","args":{"call":"Range"},"result":{"cluster":"c","revision":7,"changed":false,"linearizable":true},"time":2}
    - name: stale-read
      expect: Violation
      events: |
        {"op":"etcd.write","args":{"call":"Put"},"result":{"cluster":"c","revision":7,"changed":true,"linearizable":true},"time":1}
        {"op":"etcd.read","args":{"call":"Range"},"result":{"cluster":"c","revision":6,"changed":false,"linearizable":true},"time":2}
  - name: reads-see-the-latest-write
    description: A read or a comparison at a revision sees the last change of its key up to that revision.
      https://etcd.io/docs/v3.5/learning/api_guarantees/#linearizability
    severity: Critical
    scope: Workload
    order: Reported
    afterGap: Reset
    warmup: 0s
    retain: {spans: 10m}
    rules:
    # A fact says that the key stayed as it was over a span of revisions. Spans that overlap must show the same change.
    - ops: [etcd.read, etcd.write, etcd.notify]
      onUnknown: Skip
      each: "result.facts"
      key: "[result.cluster, item.key]"
      if: "has(state.spans)"
      let:
      - "from = item.mod > 0 ? item.mod : item.at"
      - "clashes = state.spans.filter(s, s.from <= item.at && from <= s.at && (s.exists != item.exists || s.exists && s.from != from))"
      assert: "size(clashes) == 0"
      messageExpression: "'%s was %s from revision %d to %d, but also %s from %d to %d'.format([item.key, item.exists ? 'unchanged' : 'absent', from, item.at, clashes[0].exists ? 'unchanged' : 'absent', clashes[0].from, clashes[0].at])"
      update: ["state.spans = size(clashes) == 0 ? state.spans : []"]
    - ops: [etcd.read, etcd.write, etcd.notify]
      onUnknown: Skip
      each: "result.facts"
      key: "[result.cluster, item.key]"
      let:
      - "from = item.mod > 0 ? item.mod : item.at"
      - "at = ([item.at] + state.?spans.orValue([]).map(s, s.from == from, s.at)).max()"
      - "others = state.?spans.orValue([]).filter(s, s.from != from && (s.exists || item.exists || item.mod > 0 || s.isChange))"
      update: ["state.spans = others.transformList(i, s, i >= size(others) - 11, s) + [{'from': from, 'at': at, 'exists': item.exists, 'isChange': item.mod > 0}]"]
    examples:
    - name: latest-value
      expect: Pass
      events: |
        {"op":"etcd.write","result":{"cluster":"c","facts":[{"key":"a","exists":true,"mod":7,"at":7}]},"time":1}
        {"op":"etcd.read","result":{"cluster":"c","facts":[{"key":"a","exists":true,"mod":7,"at":9}]},"time":2}
    - name: overwritten-value
      expect: Violation
      events: |
        {"op":"etcd.write","result":{"cluster":"c","facts":[{"key":"a","exists":true,"mod":7,"at":7}]},"time":1}
        {"op":"etcd.read","result":{"cluster":"c","facts":[{"key":"a","exists":true,"mod":5,"at":9}]},"time":2}
  - name: members-agree
    description: A revision belongs to one write, and every member shows the value and lease that it set.
      https://etcd.io/docs/v3.5/learning/api_guarantees/#revision
    severity: Critical
    scope: Workload
    order: Reported
    afterGap: Reset
    warmup: 0s
    retain: {versions: 10m, writers: 1m}
    rules:
    - name: one-value
      ops: [etcd.read, etcd.write, etcd.notify]
      onUnknown: Skip
      each: "result.facts.filter(f, has(f.value) && has(f.lease))"
      key: "[result.cluster, item.key]"
      if: "has(state.versions) && state.versions.exists(v, v.mod == item.mod)"
      let: ["first = state.versions.filter(v, v.mod == item.mod)[0]"]
      assert: "first.value == item.value && first.lease == item.lease"
      messageExpression: "'members %s and %s differ on what revision %d wrote to %s'.format([first.member, result.member, item.mod, item.key])"
    - ops: [etcd.read, etcd.write, etcd.notify]
      onUnknown: Skip
      each: "result.facts.filter(f, has(f.value) && has(f.lease))"
      key: "[result.cluster, item.key]"
      let: ["others = state.?versions.orValue([]).filter(v, v.mod != item.mod)"]
      update: ["state.versions = others.transformList(i, v, i >= size(others) - 7, v) + [{'mod': item.mod, 'value': item.value, 'lease': item.lease, 'member': result.member}]"]
    - name: one-write
      ops: [etcd.write]
      onUnknown: Skip
      key: "[result.cluster, result.revision / 64]"
      if: "result.changed"
      assert: "!(result.revision in state.writers)"
      messageExpression: "'members %s and %s gave revision %d to two writes'.format([state.writers[result.revision], result.member, result.revision])"
      update: ["state.writers[result.revision] = result.member"]
    examples:
    - name: same-value
      expect: Pass
      events: |
        {"op":"etcd.read","result":{"cluster":"c","member":"m1","facts":[{"key":"a","mod":7,"value":"x","lease":0}]},"time":1}
        {"op":"etcd.read","result":{"cluster":"c","member":"m2","facts":[{"key":"a","mod":7,"value":"x","lease":0}]},"time":2}
    - name: two-values
      expect: Violation
      events: |
        {"op":"etcd.read","result":{"cluster":"c","member":"m1","facts":[{"key":"a","mod":7,"value":"x","lease":0}]},"time":1}
        {"op":"etcd.read","result":{"cluster":"c","member":"m2","facts":[{"key":"a","mod":7,"value":"y","lease":0}]},"time":2}
  - name: refused-writes-have-no-effect
    description: A write that etcd refused is never read. It needs every writer of the keys under params.prefix.
      https://etcd.io/docs/v3.5/learning/api_guarantees/#atomicity
    severity: Critical
    scope: Workload
    order: Reported
    key: "item.key"
    afterGap: Reset
    warmup: 0s
    initial: ["state.open = {}"]
    retain: {known: 10m, refused: 10m, open: 30m}
    rules:
    - {ops: [etcd.write], outcomes: [started, unknown], each: "args.puts", update: ["state.open[[session, id]] = item.value"]}
    - {ops: [etcd.write], outcomes: [ok, fail], onUnknown: Skip, each: "args.puts", update: ["delete state.open[[session, id]]"]}
    - {ops: [etcd.write], outcomes: [fail], each: "args.puts", if: "item.key.startsWith(params.prefix) || item.key == 'example'", update: ["state.refused[item.value] = true"]}
    - {ops: [etcd.write], onUnknown: Skip, each: "args.puts", if: "item.value in state.refused", update: ["delete state.refused[item.value]"]}
    - ops: [etcd.read, etcd.notify]
      each: "result.facts.filter(f, has(f.value))"
      if: "has(state.refused) && result.cluster in state.known"
      let: ["known = state.known[result.cluster]"]
      assert: "item.mod <= known || !(item.value in state.refused) || state.open.exists(w, value, value == item.value || value == null)"
      within: 1s
      messageExpression: "'revision %d of %s has the value of a write that was refused'.format([item.mod, item.key])"
    # Up to the known revision, values are accounted for. A suspect value must not vouch for itself.
    - ops: [etcd.read, etcd.write]
      onUnknown: Skip
      each: "result.facts.filter(f, result.linearizable && f.at == result.revision)"
      if: "!has(state.refused) || op == 'etcd.write' && item.mod == result.revision && result.changed"
      update: ["state.known[result.cluster] = [item.at, state.?known[?result.cluster].orValue(0)].max()"]
    examples:
    - name: old-value-stays
      expect: Pass
      events: |
        {"op":"etcd.read","result":{"cluster":"c","revision":7,"linearizable":true,"facts":[{"key":"example","mod":7,"at":7,"value":"x"}]},"time":1}
        {"op":"etcd.write","args":{"puts":[{"key":"example","value":"y"}]},"outcome":"fail","time":2}
        {"op":"etcd.read","result":{"cluster":"c","revision":8,"linearizable":true,"facts":[{"key":"example","mod":7,"at":8,"value":"x"}]},"time":3}
    - name: refused-value-is-read
      expect: Violation
      events: |
        {"op":"etcd.read","result":{"cluster":"c","revision":7,"linearizable":true,"facts":[{"key":"example","mod":7,"at":7,"value":"x"}]},"time":1}
        {"op":"etcd.write","args":{"puts":[{"key":"example","value":"y"}]},"outcome":"fail","time":2}
        {"op":"etcd.read","result":{"cluster":"c","revision":8,"linearizable":true,"facts":[{"key":"example","mod":8,"at":8,"value":"y"}]},"time":3}
        {"op":"tick","time":9}
  - name: keys-do-not-vanish
    description: A key stays until it is deleted or its lease ends. It needs every writer of the keys under params.prefix.
      https://etcd.io/docs/v3.5/learning/api_guarantees/#durability
    severity: Critical
    scope: Workload
    order: Reported
    # No key: deleting a range, or revoking a lease, removes keys that the event does not name.
    afterGap: Reset
    initial: ["state.live = {}", "state.open = {}", "state.ranges = {}"]
    retain: {live: 10m, until: 10m, removed: 2m, ranges: 15m, open: 30m, revoked: 30m}
    rules:
    - {ops: [telltale.start], update: ["state.isWarm = true"]}
    - {ops: [etcd.revoke], outcomes: [started, ok, unknown], update: ["state.revoked[args.lease] = true"]}
    # An ID that the client chose may have belonged to a lease that expired.
    - {ops: [etcd.lease], outcomes: [ok, unknown], if: "args.call == 'LeaseGrant' && args.lease != 0", update: ["state.revoked[args.lease] = true"]}
    - {ops: [etcd.lease], onUnknown: Skip, if: "result.ttl > 0 && args.call != 'LeaseTimeToLive'", update: ["state.until[result.lease] = start + duration(string([result.ttl, 86400].min() - 1) + 's')"]}
    - {ops: [etcd.write], outcomes: [started, unknown], if: "size(args.removes) + size(args.ranges) > 0", update: ["state.open[[session, id]] = {'keys': args.removes, 'ranges': args.ranges}"]}
    - {ops: [etcd.write], onUnknown: Skip, each: "args.removes", update: ["state.removed[[result.cluster, item]] = [result.revision, state.?removed[?[result.cluster, item]].orValue(0)].max()"]}
    - {ops: [etcd.write], onUnknown: Skip, each: "args.removes", if: "[result.cluster, item] in state.live && state.live[[result.cluster, item]].mod < result.revision", update: ["delete state.live[[result.cluster, item]]"]}
    - {ops: [etcd.write], onUnknown: Skip, each: "args.ranges.map(r, [result.cluster, r.key, r.end])", update: ["state.ranges[item] = [result.revision, state.ranges[?item].orValue(0)].max()"]}
    - {ops: [etcd.write], outcomes: [ok, fail], onUnknown: Skip, update: ["delete state.open[[session, id]]"]}
    - name: read
      ops: [etcd.read, etcd.write, etcd.notify]
      onUnknown: Skip
      each: "result.facts.filter(f, !(op == 'etcd.write' && f.mod == result.revision))"
      if: "[result.cluster, item.key] in state.live && state.live[[result.cluster, item.key]].mod <= item.at"
      let: ["was = state.live[[result.cluster, item.key]]", "mayHaveExpired = was.lease != 0 && end > state.?until[?was.lease].orValue(timestamp(0))"]
      assert: >-
        item.exists || mayHaveExpired || was.lease in state.revoked || state.?removed[?[result.cluster, item.key]].orValue(0) > was.mod
        || size(state.open) + size(state.ranges) > 2000
        || state.ranges.exists(r, revision, revision > was.mod && r[1] <= item.key && item.key < r[2])
        || state.open.exists(w, o, item.key in o.keys || o.ranges.exists(r, r.key <= item.key && item.key < r.end))
      withinExpression: "params.skew"
      messageExpression: "'%s was written at revision %d and is gone at %d, but nothing deleted it'.format([item.key, was.mod, item.at])"
    - name: list
      ops: [etcd.read]
      if: "has(result.listedAt) && size(state.live) > 0 && size(state.live) <= 1000"
      let:
      - "listed = result.facts.map(f, f.key)"
      - "missing = state.live.transformMap(k, was, args.key <= k[1] && k[1] < args.end && k[0] == result.cluster && was.mod <= result.listedAt
        && !(k[1] in listed) && (was.lease == 0 || end <= state.?until[?was.lease].orValue(timestamp(0))), was)"
      assert: >-
        size(missing) * (size(state.open) + size(state.ranges)) > 10000 || missing.all(k, was,
        was.lease in state.revoked || state.?removed[?k].orValue(0) > was.mod
        || state.ranges.exists(r, revision, revision > was.mod && r[1] <= k[1] && k[1] < r[2])
        || state.open.exists(w, o, k[1] in o.keys || o.ranges.exists(r, r.key <= k[1] && k[1] < r.end)))
      withinExpression: "params.skew"
      messageExpression: "'a listing at revision %d lacks a key that nothing deleted, among %s'.format([result.listedAt, missing.map(k, k[1])])"
    - ops: [etcd.read, etcd.write, etcd.notify]
      onUnknown: Skip
      each: "result.facts.filter(f, !f.exists)"
      if: "[result.cluster, item.key] in state.live && state.live[[result.cluster, item.key]].mod <= item.at"
      update: ["delete state.live[[result.cluster, item.key]]"]
    # Only a current, prompt reply shows that no delete from before the records began is still to be seen.
    - ops: [etcd.read, etcd.write]
      onUnknown: Skip
      each: "result.facts.filter(f, f.exists && has(f.lease) && f.at == result.revision && (f.key.startsWith(params.prefix) || f.key == 'example'))"
      if: >-
        has(state.isWarm) && result.linearizable && end - start < duration('10s')
        && item.mod >= state.?removed[?[result.cluster, item.key]].orValue(0)
        && ([result.cluster, item.key] in state.live ? item.mod >= state.live[[result.cluster, item.key]].mod : size(state.live) < 5000)
      update: ["state.live[[result.cluster, item.key]] = {'mod': item.mod, 'lease': item.lease}"]
    examples:
    - name: a-delete-timed-out
      expect: Pass
      events: |
        {"op":"tick","time":1}
        {"op":"etcd.read","result":{"cluster":"c","revision":7,"linearizable":true,"facts":[{"key":"example","exists":true,"mod":7,"at":7,"lease":0}]},"time":20}
        {"op":"etcd.write","args":{"removes":[],"ranges":[{"key":"e","end":"f"}]},"outcome":"unknown","time":21}
        {"op":"etcd.read","result":{"cluster":"c","revision":8,"linearizable":true,"facts":[{"key":"example","exists":false,"mod":0,"at":8}]},"time":22}
    - name: lost-key
      expect: Violation
      events: |
        {"op":"tick","time":1}
        {"op":"etcd.read","result":{"cluster":"c","revision":7,"linearizable":true,"facts":[{"key":"example","exists":true,"mod":7,"at":7,"lease":0}]},"time":20}
        {"op":"etcd.read","result":{"cluster":"c","revision":8,"linearizable":true,"facts":[{"key":"example","exists":false,"mod":0,"at":8}]},"time":22}
        {"op":"tick","time":90}
  - name: watches-are-ordered
    description: A watch gets changes in its range only, each once, in the order of their revisions, with no revision split.
      https://etcd.io/docs/v3.5/learning/api_guarantees/#watch-apis
    severity: Critical
    rules:
    - ops: [etcd.notify]
      if: "size(result.facts) > 0"
      let: ["told = result.facts.map(f, [f.mod, f.key])"]
      assert: "result.facts.all(i, f, f.mod > result.after && (i == 0 || f.mod >= result.facts[i - 1].mod) && args.key <= f.key && f.key < args.end)
        && told.all(t, told.exists_one(other, other == t))"
      messageExpression: "'the watch on %s had reached revision %d, and then got %s'.format([args.key, result.after, told])"
    examples:
    - name: in-order
      expect: Pass
      events: |
        {"op":"etcd.notify","args":{"key":"a","end":"b"},"result":{"after":6,"facts":[{"key":"a","mod":7},{"key":"a","mod":9}]}}
    - name: told-again
      expect: Violation
      events: |
        {"op":"etcd.notify","args":{"key":"a","end":"b"},"result":{"after":7,"facts":[{"key":"a","mod":7}]}}
  - name: watches-miss-nothing
    description: Once a watch gets an event or a progress notice, it has had every earlier change in its range since its start revision.
      https://etcd.io/docs/v3.5/learning/api_guarantees/#watch-apis
    severity: Critical
    scope: Workload
    order: Reported
    afterGap: Reset
    warmup: 0s
    retain: {changes: 10m, spans: 30s}
    # A change is filed under its key, for watches of one key, and under its block of 32 revisions, for watches of a range.
    rules:
    - name: change-then-notice
      ops: [etcd.notify]
      onUnknown: Skip
      each: >-
        args.end == args.key + '\u0000' ? [dyn(args.key)]
        : params.blocks.map(i, (result.after + 1) / 32 + i <= result.through / 32, dyn((result.after + 1) / 32 + i))
      key: "[result.cluster, item]"
      if: "has(state.changes) && state.changes.exists(c, c.mod > result.after && c.mod <= result.through && args.key <= c.key && c.key < args.end)"
      let:
      - "told = result.facts.map(f, [f.mod, f.key])"
      - "missed = state.changes.filter(c, c.mod > result.after && c.mod <= result.through && args.key <= c.key && c.key < args.end
        && (c.exists ? args.puts : args.deletes) && !([c.mod, c.key] in told))"
      assert: "size(missed) == 0"
      messageExpression: "'a watch reached revision %d without the %s of %s at %d'.format([result.through, missed[0].exists ? 'put' : 'delete', missed[0].key, missed[0].mod])"
    # The writer may hear of its change after the watch has passed it.
    - ops: [etcd.notify]
      onUnknown: Skip
      each: "args.end == args.key + '\\u0000' ? [dyn(args.key)] : [dyn(result.through / 32)]"
      key: "[result.cluster, item]"
      if: "result.through > result.after + 1"
      let: ["spans = state.?spans.orValue([])"]
      update:
      - "state.spans = spans.transformList(i, s, i >= size(spans) - 7, s) + [{'after': result.after, 'through': result.through,
        'key': args.key, 'end': args.end, 'puts': args.puts, 'deletes': args.deletes, 'told': result.facts.map(f, [f.mod, f.key])}]"
    - name: notice-then-change
      ops: [etcd.write]
      each: "result.facts.map(f, f.mod == result.revision, {'place': dyn(f.key), 'fact': f}) + result.facts.map(f, f.mod == result.revision, {'place': dyn(f.mod / 32), 'fact': f})"
      key: "[result.cluster, item.place]"
      if: "has(state.spans) && state.spans.exists(s, item.fact.mod > s.after && item.fact.mod <= s.through && s.key <= item.fact.key && item.fact.key < s.end)"
      let: ["c = item.fact"]
      assert: "state.spans.all(s, c.mod <= s.after || c.mod > s.through || c.key < s.key || c.key >= s.end || !(c.exists ? s.puts : s.deletes) || [c.mod, c.key] in s.told)"
      messageExpression: "'a watch has passed revision %d without the %s of %s'.format([c.mod, c.exists ? 'put' : 'delete', c.key])"
    - ops: [etcd.write, etcd.notify]
      onUnknown: Skip
      each: "result.facts.map(f, f.mod == f.at, {'place': dyn(f.key), 'fact': f}) + result.facts.map(f, f.mod == f.at, {'place': dyn(f.mod / 32), 'fact': f})"
      key: "[result.cluster, item.place]"
      let: ["changes = state.?changes.orValue([])", "c = {'key': item.fact.key, 'mod': item.fact.mod, 'exists': item.fact.exists}"]
      update: ["state.changes = c in changes ? changes : (size(changes) < 64 ? changes : changes.transformList(i, old, i >= 16, old)) + [c]"]
    examples:
    - name: every-change
      expect: Pass
      events: |
        {"op":"etcd.write","result":{"cluster":"c","revision":7,"facts":[{"key":"a","exists":false,"mod":7,"at":7}]},"time":1}
        {"op":"etcd.notify","args":{"key":"a","end":"b","puts":true,"deletes":true},"result":{"cluster":"c","after":6,"through":7,"facts":[{"key":"a","exists":false,"mod":7,"at":7}]},"time":2}
    - name: skipped-delete
      expect: Violation
      events: |
        {"op":"etcd.write","result":{"cluster":"c","revision":7,"facts":[{"key":"a","exists":false,"mod":7,"at":7}]},"time":1}
        {"op":"etcd.notify","args":{"key":"a","end":"b","puts":true,"deletes":true},"result":{"cluster":"c","after":6,"through":8,"facts":[{"key":"a","exists":true,"mod":8,"at":8}]},"time":2}
  - name: leases-last-their-ttl
    description: Unless it is revoked, a lease lasts for its TTL from its grant or last renewal. Only this workload may revoke its leases.
      https://etcd.io/docs/v3.5/learning/api/#lease-api
    severity: Critical
    scope: Workload
    order: Reported
    afterGap: Reset
    retain: {promise: 10m, isRevoked: 30m}
    rules:
    - {ops: [etcd.revoke], outcomes: [started, ok, unknown], key: "args.lease", update: ["state.isRevoked = true"]}
    - ops: [etcd.lease]
      key: "result.lease"
      if: "has(state.promise) && state.promise.cluster == result.cluster && start > state.promise.from && end < state.promise.until"
      let: ["promise = state.promise"]
      assert: "result.ttl > 0 || result.ttl == 0 && args.call == 'LeaseTimeToLive' || has(state.isRevoked) || !alive(promise.session)"
      withinExpression: "params.skew"
      messageExpression: "'lease %x is gone %s before its time'.format([result.lease, string(promise.until - end)])"
    # The leader may apply a grant after the member that answered it, and a deposed leader may still renew. A second covers each.
    - ops: [etcd.lease]
      onUnknown: Skip
      key: "result.lease"
      if: "result.ttl > 0 && args.call != 'LeaseTimeToLive'"
      let: ["from = args.call == 'LeaseGrant' ? end + duration('1s') : end", "until = start + duration(string([result.ttl, 86400].min() - 1) + 's')"]
      update: ["state.promise = {'cluster': result.cluster, 'session': session, 'from': from, 'until': until}"]
    examples:
    - name: renewed
      expect: Pass
      events: |
        {"op":"etcd.lease","args":{"call":"LeaseGrant"},"result":{"cluster":"c","lease":5,"ttl":60},"time":1}
        {"op":"etcd.lease","args":{"call":"LeaseKeepAlive"},"result":{"cluster":"c","lease":5,"ttl":60},"time":20}
    - name: gone-early
      expect: Violation
      events: |
        {"op":"etcd.lease","args":{"call":"LeaseGrant"},"result":{"cluster":"c","lease":5,"ttl":60},"time":1}
        {"op":"etcd.lease","args":{"call":"LeaseKeepAlive"},"result":{"cluster":"c","lease":5,"ttl":0},"time":20}
        {"op":"tick","time":90}
  - name: keys-end-with-their-lease
    description: Revoking a lease deletes the keys that are attached to it.
      https://etcd.io/docs/v3.5/learning/api/#lease-api
    severity: Critical
    scope: Workload
    order: Reported
    afterGap: Reset
    warmup: 0s
    retain: {revokedAt: 10m}
    rules:
    - {ops: [etcd.revoke], onUnknown: Skip, key: "[result.cluster, args.lease]", update: ["state.revokedAt = result.revision"]}
    - ops: [etcd.read, etcd.write]
      each: "result.facts.filter(f, f.?lease.orValue(0) != 0 && (op == 'etcd.read' || f.mod < result.revision))"
      key: "[result.cluster, item.lease]"
      assert: "!has(state.revokedAt) || item.at < state.revokedAt || item.mod > state.revokedAt"
      messageExpression: "'%s is there at revision %d, though its lease was revoked at %d'.format([item.key, item.at, state.revokedAt])"
    examples:
    - name: read-from-before
      expect: Pass
      events: |
        {"op":"etcd.revoke","args":{"lease":5},"result":{"cluster":"c","revision":8},"time":1}
        {"op":"etcd.read","result":{"cluster":"c","revision":7,"facts":[{"key":"a","mod":7,"at":7,"lease":5}]},"time":2}
    - name: key-outlives-it
      expect: Violation
      events: |
        {"op":"etcd.revoke","args":{"lease":5},"result":{"cluster":"c","revision":8},"time":1}
        {"op":"etcd.read","result":{"cluster":"c","revision":8,"facts":[{"key":"a","mod":7,"at":8,"lease":5}]},"time":2}
