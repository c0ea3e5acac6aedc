apiVersion: telltale.dev/v1alpha1
kind: CheckerBundle
metadata: {name: etcd}
spec:
  workload:
    selector: {matchLabels: {app: etcd-client}}
  events: {maxDelay: 1s}
  params:
    # The keys that only this workload writes: a prefix or a list of them, less those in `exclude`. Two checkers need that.
    prefix: "''"
    exclude: "[]"
    # How far the clocks of two pods may differ.
    skew: "duration('100ms')"
    # How long a lease may outlast its TTL. etcd revokes about a thousand a second.
    leaseGrace: "duration('1m')"
    # At least etcd's --election-timeout. A deposed leader may answer for leases for that long, and a leader may apply a
    # grant or a revocation after the member that answered it.
    leaderLag: "duration('1s')"
    # A watch is late if it lacks a change after twice this time.
    watchLag: "duration('30s')"
  functions:
    "listOf(x)": "type(x) == list ? x : [x]"
    "isOwn(name)": "listOf(params.prefix).exists(p, name.startsWith(p)) && !listOf(params.exclude).exists(p, name.startsWith(p))"
    "newest(items, count)": "items.transformList(i, x, i >= size(items) - count, x)"
    "inRange(range, name)": "range.key <= name && name < range.end"
    "isOneKey(range)": "range.end == range.key + '\\u0000'"
    # An error names its cluster only if that has answered before.
    "cluster()": "result.?cluster.orValue('')"

    # Whether an event, kept with its `end` and `node`, had ended before this one began.
    "cameBefore(mark)": "(mark.node == node ? mark.end : mark.end + params.skew) < start"
    "highestBefore(marks)": "([0] + marks.map(m, cameBefore(m), m.revision)).max()"
    "mark(revision)": "{'revision': revision, 'end': end, 'node': node}"

    # The facts that tell a key's state. A transaction may both put and delete a key, and only the last of those counts.
    # A watch with a filter may get only the first. Senders of release 0.1.0 report both.
    "states()": >-
      op != 'etcd.notify' ? (op == 'etcd.write' && args.call == 'Txn' && !has(result.ranges) ? lastOfTransaction() : result.facts)
      : result.?previous.orValue([]) + (!args.puts || !args.deletes ? [] : sharesARevision(result.facts) ? lastOf(result.facts) : result.facts)
    "sharesARevision(facts)": "facts.exists(i, f, i > 0 && f.mod == facts[i - 1].mod)"
    "lastOf(facts)": "facts.transformList(i, f, !facts.exists(j, g, j > i && g.at == f.at && g.key == f.key), f)"
    "lastOfTransaction()": "lastOf(result.facts).filter(f, f.at < result.revision || !args.ranges.exists(r, inRange(r, f.key)))"

    # For conditions. A key that is absent has 0 for each number, and meets no condition on its value.
    "compare(a, relation, b)": "relation == '==' ? a == b : relation == '!=' ? a != b : relation == '<' ? a < b : a > b"
    "meets(fact, c)": "fact.exists ? compare(fact[c.field], c.relation, c.operand) : c.field != 'value' && compare(0, c.relation, c.operand)"
    "canTell(fact, c)": "!fact.exists || c.field in fact && (c.field != 'value' || c.relation in ['==', '!='])"
    # Each put adds one to a key's version, until a delete.
    "canFollow(old, new)": >-
      new.created == old.created ? old.version < new.version && new.version - old.version <= new.mod - old.mod : new.created > old.mod

    # For keys-do-not-vanish, where a key's `place` is its cluster and its name, and `was` has its `mod` and `lease`.
    "place(name)": "[result.cluster, name]"
    "contradicts(fact)": "place(fact.key) in state.live && state.live[place(fact.key)].mod <= (fact.mod > 0 && !fact.exists ? fact.mod - 1 : fact.at)"
    "mayHaveExpired(was)": "was.lease != 0 && end > state.?until[?was.lease].orValue(timestamp(0))"
    "mayBeDeleted(where, was)": >-
      was.lease in state.revoked || state.?removed[?where].orValue(0) > was.mod
      || state.ranges.exists(r, revision, revision > was.mod && r[0] == where[0] && r[1] <= where[1] && where[1] < r[2])
      || state.open.exists(call, o, where[1] in o.keys || o.ranges.exists(r, inRange(r, where[1])))
    "canSearchDeletes(times)": "times * (size(state.open) + size(state.ranges)) <= 20000"
    "expectedIn(range, revision)": >-
      state.live.transformMap(where, was,
      inRange(range, where[1]) && where[0] == result.cluster && was.mod <= revision && !mayHaveExpired(was), was)

    # For watches.
    "wants(watch, change)": "inRange(watch, change.key) && (change.exists ? watch.puts : watch.deletes)"
    "span()": >-
      {'key': args.key, 'end': args.end, 'puts': args.puts, 'deletes': args.deletes,
      'after': result.after, 'through': result.through, 'told': result.facts.map(f, [f.mod, f.key])}
    "covers(span, change)": "span.after < change.mod && change.mod <= span.through && wants(span, change)"
    "kind(change)": "change.exists ? 'put' : 'delete'"
    # A change is filed under its key, for watches of one key, and under its block of 32 revisions, for watches of a range.
    "filed(changes)": "changes.map(c, {'under': dyn(c.key), 'change': c}) + changes.map(c, {'under': dyn(c.mod / 32), 'change': c})"
    "recentChanges()": >-
      result.facts.map(f, f.mod == f.at || f.mod > 0 && f.mod > result.revision - 32, {'key': f.key, 'mod': f.mod, 'exists': f.exists})
    "blocks(first, last)": >-
      [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31]
      .map(i, first + i <= last, dyn(first + i))

    # For leases.
    "isRenewal()": "result.ttl > 0 && args.call != 'LeaseTimeToLive'"
    "promisedUntil()": "start + duration(string([result.ttl, 86400].min()) + 's') - params.leaderLag"
    "saysGone()": "args.call == 'LeaseTimeToLive' ? result.ttl == -1 && result.?granted.orValue(0) == 0 : result.ttl <= 0"
    # The lease that an error is about, as a list of one or none.
    "notFound()": >-
      result.?reason.orValue('') != 'lease not found' || !has(result.cluster) ? []
      : op == 'etcd.revoke' ? [args.lease] : size(args.?leases.orValue([])) == 1 ? args.leases : []
    "isPromised()": "has(state.promise) && state.promise.cluster == result.cluster && start > state.promise.from && end < state.promise.until"
  # Most checkers accuse only when two replies contradict each other. A lost event cannot cause that, so they need no warm-up.
  checkers:
  - name: revisions-follow-real-time
    description: A linearizable call sees every revision that was seen before it began, and a write makes a new one. No member goes back.
      https://etcd.io/docs/v3.5/learning/api_guarantees/#strict-serializability
    severity: Critical
    scope: Workload
    order: Reported
    key: "cluster()"
    afterGap: Reset
    warmup: 0s
    initial: ["state.recent = []", "state.sparse = []", "state.members = {}"]
    retain: {recent: 1h, sparse: 1h, members: 1h}
    rules:
    - name: linearizable
      ops: [etcd.read, etcd.write, etcd.compact, etcd.revoke, etcd.lease]
      onUnknown: Skip
      if: "(op == 'etcd.lease' ? args.call == 'LeaseGrant' : result.?linearizable.orValue(true)) && size(state.?recent.orValue([])) > 0"
      let:
      - "floor = highestBefore(state.sparse + state.recent)"
      - "holds = result.?changed.orValue(false) ? result.revision > floor : result.revision >= floor"
      assert: "holds"
      messageExpression: "'%s was answered at revision %d, after revision %d had been seen'.format([args.call, result.revision, floor])"
      update: ["state.recent = holds ? state.recent : []", "state.sparse = holds ? state.sparse : []"]
    - name: future-revision
      ops: [etcd.read, etcd.compact]
      outcomes: [fail]
      if: "result.?reason.orValue('') == 'future revision' && has(args.revision) && !has(args.serializable) && has(state.recent)"
      let: ["floor = highestBefore(state.sparse + state.recent)"]
      assert: "args.revision > floor"
      messageExpression: "'revision %d was said to be in the future, after revision %d had been seen'.format([args.revision, floor])"
    - name: one-member
      ops: [etcd.status, etcd.hash]
      onUnknown: Skip
      if: "result.member in state.members && cameBefore(state.members[result.member])"
      let: ["floor = state.members[result.member].revision"]
      assert: "result.revision >= floor"
      messageExpression: "'member %s is at revision %d, after it had been at %d'.format([result.member, result.revision, floor])"
    - ops: [etcd.read, etcd.write, etcd.status]
      onUnknown: Skip
      if: "has(result.member) && (op == 'etcd.status' || result.revision > state.?members[?result.member].?revision.orValue(0))"
      update: ["state.members[result.member] = mark(result.revision)"]
    # On a busy cluster all the recent marks overlap the call, so some older ones are kept too.
    - ops: [etcd.read, etcd.write]
      onUnknown: Skip
      let: ["recent = state.?recent.orValue([])", "sparse = state.?sparse.orValue([])"]
      update:
      - "state.recent = recent.exists(m, m.revision >= result.revision) ? recent : newest(recent, 7) + [mark(result.revision)]"
      - "state.sparse = sparse.exists(m, m.end + duration('250ms') > end) ? sparse : newest(sparse, 7) + [mark(result.revision)]"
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
    key: "[result.cluster, item.key]"
    afterGap: Reset
    warmup: 0s
    retain: {spans: 10m}
    rules:
    # A fact says that the key stayed as it was over a span of revisions. Spans that overlap must show the same change.
    - name: one-state
      ops: [etcd.read, etcd.write, etcd.notify]
      onUnknown: Skip
      each: "states()"
      if: "has(state.spans)"
      let:
      - "from = item.mod > 0 ? item.mod : item.at"
      - "clashes = state.spans.filter(s, s.from <= item.at && from <= s.at && (s.fact.exists != item.exists || item.exists && s.from != from))"
      assert: "size(clashes) == 0"
      messageExpression: >-
        '%s was %s from revision %d to %d, but also %s from %d to %d'.format([item.key, item.exists ? 'unchanged' : 'absent', from, item.at,
        clashes[0].fact.exists ? 'unchanged' : 'absent', clashes[0].from, clashes[0].at])
      update: ["state.spans = size(clashes) == 0 ? state.spans : []"]
    # A span keeps the fact that tells most. Of the spans in which the key was merely absent, only the last is kept.
    - ops: [etcd.read, etcd.write, etcd.notify]
      onUnknown: Skip
      each: "states()"
      let:
      - "from = item.mod > 0 ? item.mod : item.at"
      - "same = state.?spans.orValue([]).filter(s, s.from == from)"
      - "others = state.?spans.orValue([]).filter(s, s.from != from && (s.fact.mod > 0 || item.mod > 0))"
      - "at = size(same) > 0 && same[0].at > item.at ? same[0].at : item.at"
      - "fact = size(same) > 0 && !has(item.value) ? same[0].fact : item"
      update: ["state.spans = newest(others, 11) + [{'from': from, 'at': at, 'fact': fact}]"]
    - name: condition
      ops: [etcd.read, etcd.write]
      each: "result.?conditions.orValue([])"
      if: "has(state.spans) && state.spans.exists(s, s.from <= item.at && item.at <= s.at && canTell(s.fact, item))"
      assert: "state.spans.all(s, item.at < s.from || s.at < item.at || !canTell(s.fact, item) || meets(s.fact, item) == item.held)"
      messageExpression: >-
        'a transaction wrongly found `%s %s %s` to be %s for %s at revision %d'.format(
        [item.field, item.relation, item.operand, item.held, item.key, item.at])
    examples:
    - name: latest-value
      expect: Pass
      events: |
        {"op":"etcd.write","args":{"call":"Put"},"result":{"cluster":"c","facts":[{"key":"a","exists":true,"mod":7,"at":7}]},"time":1}
        {"op":"etcd.read","result":{"cluster":"c","facts":[{"key":"a","exists":true,"mod":7,"at":9}]},"time":2}
    - name: overwritten-value
      expect: Violation
      events: |
        {"op":"etcd.write","args":{"call":"Put"},"result":{"cluster":"c","facts":[{"key":"a","exists":true,"mod":7,"at":7}]},"time":1}
        {"op":"etcd.read","result":{"cluster":"c","facts":[{"key":"a","exists":true,"mod":5,"at":9}]},"time":2}

  - name: reads-match-their-request
    description: A read gives keys of its range, each once, no newer than its revision and no more than its limit, and counts them all.
      https://etcd.io/docs/v3.5/learning/api/#range
    severity: Critical
    if: "has(args.key)"
    rules:
    - name: keys
      ops: [etcd.read]
      let: ["names = result.facts.map(f, f.key)"]
      assert: "result.facts.all(i, f, inRange(args, f.key) && f.mod <= f.at && f.at <= result.revision && (i == 0 || f.key != names[i - 1]))"
      messageExpression: "'a read of %s at revision %d got %s'.format([args.key, result.revision, result.facts.map(f, [f.key, f.mod])])"
    - name: count
      ops: [etcd.read]
      if: "has(result.count)"
      let: ["found = size(result.facts.filter(f, f.exists))"]
      assert: "found <= args.?limit.orValue(found) && (has(result.listedAt) ? result.count == found : result.count >= found)"
      messageExpression: "'a read of %s got %d keys, and a count of %d'.format([args.key, found, result.count])"
    examples:
    - name: in-range
      expect: Pass
      events: |
        {"op":"etcd.read","args":{"key":"a","end":"b"},"result":{"revision":7,"facts":[{"key":"a1","exists":true,"mod":5,"at":7}]}}
    - name: newer-than-asked
      expect: Violation
      events: |
        {"op":"etcd.read","args":{"key":"a","end":"b","revision":4},"result":{"revision":7,"facts":[{"key":"a1","exists":true,"mod":5,"at":4}]}}

  - name: members-agree
    description: A revision belongs to one write, and every member shows what it set, the same versions and the same hash.
      https://etcd.io/docs/v3.5/learning/api_guarantees/#revision
    severity: Critical
    scope: Workload
    order: Reported
    afterGap: Reset
    warmup: 0s
    retain: {seen: 10m, writers: 1m, hadKeysAt: 1h, hash: 10m}
    rules:
    - name: one-value
      ops: [etcd.read, etcd.write, etcd.notify]
      each: "(result.facts + result.?previous.orValue([])).filter(f, has(f.value))"
      key: "[result.cluster, item.key]"
      if: "has(state.seen) && state.seen.exists(s, s.fact.mod == item.mod)"
      let:
      - "first = state.seen.filter(s, s.fact.mod == item.mod)[0]"
      - "differing = ['value', 'lease', 'created', 'version'].filter(name, name in item && name in first.fact && item[name] != first.fact[name])"
      assert: "size(differing) == 0"
      messageExpression: "'members %s and %s differ on what revision %d wrote to %s: %s'.format([first.member, result.member, item.mod, item.key, differing])"
    - name: one-history
      ops: [etcd.read, etcd.write, etcd.notify]
      each: "result.facts.filter(f, has(f.version))"
      key: "[result.cluster, item.key]"
      if: "has(state.seen)"
      let: ["others = state.seen.map(s, has(s.fact.version) && s.fact.mod != item.mod, s.fact)"]
      assert: "others.all(f, f.mod < item.mod ? canFollow(f, item) : canFollow(item, f))"
      messageExpression: >-
        '%s had version %d at revision %d, and was created at %d, which does not fit its other versions'.format(
        [item.key, item.version, item.mod, item.created])
    - ops: [etcd.read, etcd.write, etcd.notify]
      onUnknown: Skip
      each: "result.facts.filter(f, has(f.value))"
      key: "[result.cluster, item.key]"
      let: ["others = state.?seen.orValue([]).filter(s, s.fact.mod != item.mod)"]
      update: ["state.seen = newest(others, 7) + [{'fact': item, 'member': result.member}]"]
    - name: one-write
      ops: [etcd.write]
      onUnknown: Skip
      key: "[result.cluster, result.revision / 64]"
      if: "result.changed"
      assert: "!(result.revision in state.writers)"
      messageExpression: "'members %s and %s gave revision %d to two writes'.format([state.writers[result.revision], result.member, result.revision])"
      update: ["state.writers[result.revision] = result.member"]
    # Healthy members' hashes can differ for a past revision, and for an empty store while it is compacted.
    - ops: [etcd.read, etcd.write]
      onUnknown: Skip
      key: "result.cluster"
      if: "has(result.revision) && result.facts.exists(f, f.exists && f.at == result.revision)"
      update: ["state.hadKeysAt = [result.revision, state.?hadKeysAt.orValue(0)].max()"]
    - name: one-hash
      ops: [etcd.hash]
      onUnknown: Skip
      key: "result.cluster"
      if: "args.revision == 0 && result.revision == state.?hadKeysAt.orValue(0)"
      let: ["covered = [result.compacted, result.revision]"]
      assert: "!has(state.hash) || state.hash.covered != covered || state.hash.value == result.hash"
      messageExpression: "'members %s and %s have different hashes at revision %d'.format([state.hash.member, result.member, result.revision])"
      update: ["state.hash = {'covered': covered, 'value': result.hash, 'member': result.member}"]
    examples:
    - name: same-value
      expect: Pass
      events: |
        {"op":"etcd.read","result":{"cluster":"c","member":"m1","facts":[{"key":"a","mod":7,"value":"x"}]},"time":1}
        {"op":"etcd.read","result":{"cluster":"c","member":"m2","facts":[{"key":"a","mod":7,"value":"x"}]},"time":2}
    - name: two-values
      expect: Violation
      events: |
        {"op":"etcd.read","result":{"cluster":"c","member":"m1","facts":[{"key":"a","mod":7,"value":"x"}]},"time":1}
        {"op":"etcd.read","result":{"cluster":"c","member":"m2","facts":[{"key":"a","mod":7,"value":"y"}]},"time":2}

  - name: refused-writes-have-no-effect
    description: A write that etcd refused is never read. It needs every writer of the keys under params.prefix.
      https://etcd.io/docs/v3.5/learning/api_guarantees/#atomicity
    severity: Critical
    scope: Workload
    order: Reported
    key: "item.key"
    keys: "isOwn(key)"
    afterGap: Reset
    warmup: 0s
    initial: ["state.open = {}"]
    retain: {known: 10m, refused: 10m, open: 30m}
    rules:
    - {ops: [etcd.write], outcomes: [started, unknown], each: "args.puts", update: ["state.open[[session, id]] = item.value"]}
    - {ops: [etcd.write], outcomes: [ok, fail], onUnknown: Skip, each: "args.puts", update: ["delete state.open[[session, id]]"]}
    - {ops: [etcd.write], outcomes: [fail], each: "args.puts", update: ["state.refused[item.value] = true"]}
    - {ops: [etcd.write], onUnknown: Skip, each: "args.puts", if: "item.value in state.refused", update: ["delete state.refused[item.value]"]}
    - ops: [etcd.read, etcd.notify]
      each: "result.facts.filter(f, has(f.value))"
      if: "has(state.refused) && result.cluster in state.known"
      let: ["known = state.known[result.cluster]"]
      assert: "item.mod <= known || !(item.value in state.refused) || state.open.exists(call, value, value == item.value || value == null)"
      within: 1s
      messageExpression: "'revision %d of %s has the value of a write that was refused'.format([item.mod, item.key])"
    # Up to the known revision, values are accounted for. A suspect value must not vouch for itself.
    - ops: [etcd.read, etcd.write]
      onUnknown: Skip
      each: "result.facts.filter(f, result.linearizable && f.at == result.revision)"
      if: "!has(state.refused) || op == 'etcd.write' && item.mod == result.revision && result.changed"
      update: ["state.known[result.cluster] = [item.at, state.?known[?result.cluster].orValue(0)].max()"]
    # A transaction with too many facts may lack those of its own puts.
    - ops: [etcd.write]
      onUnknown: Skip
      each: "has(result.partial) ? args.puts : []"
      update: ["state.known[result.cluster] = [result.revision, state.?known[?result.cluster].orValue(0)].max()"]
    examples:
    - name: old-value-stays
      params: {prefix: "''", exclude: "[]"}
      expect: Pass
      events: |
        {"op":"etcd.read","result":{"cluster":"c","revision":7,"linearizable":true,"facts":[{"key":"a","mod":7,"at":7,"value":"x"}]},"time":1}
        {"op":"etcd.write","args":{"puts":[{"key":"a","value":"y"}]},"outcome":"fail","time":2}
        {"op":"etcd.read","result":{"cluster":"c","revision":8,"linearizable":true,"facts":[{"key":"a","mod":7,"at":8,"value":"x"}]},"time":3}
    - name: refused-value-is-read
      params: {prefix: "''", exclude: "[]"}
      expect: Violation
      events: |
        {"op":"etcd.read","result":{"cluster":"c","revision":7,"linearizable":true,"facts":[{"key":"a","mod":7,"at":7,"value":"x"}]},"time":1}
        {"op":"etcd.write","args":{"puts":[{"key":"a","value":"y"}]},"outcome":"fail","time":2}
        {"op":"etcd.read","result":{"cluster":"c","revision":8,"linearizable":true,"facts":[{"key":"a","mod":8,"at":8,"value":"y"}]},"time":3}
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
    # A check that would cost too much reads `undecided`, and so is inconclusive.
    - {ops: [telltale.start], update: ["state.isWarm = true", "state.undecided = true", "forget state.undecided"]}

    # What may remove a key: the end of its lease, a call that is open, or one that has ended.
    - {ops: [etcd.revoke], outcomes: [started, ok, unknown], update: ["state.revoked[args.lease] = true"]}
    # An ID that the client chose may have belonged to a lease that expired.
    - {ops: [etcd.lease], outcomes: [ok, unknown], if: "args.call == 'LeaseGrant' && args.lease != 0", update: ["state.revoked[args.lease] = true"]}
    - {ops: [etcd.lease], onUnknown: Skip, if: "isRenewal()", update: ["state.until[result.lease] = promisedUntil()"]}
    - ops: [etcd.write]
      outcomes: [started, unknown]
      if: "size(args.removes) + size(args.ranges) > 0"
      update: ["state.open[[session, id]] = {'keys': args.removes, 'ranges': args.ranges}"]
    - ops: [etcd.write]
      onUnknown: Skip
      each: "result.changed ? result.?removes.orValue(args.removes).map(name, place(name)) : []"
      update: ["state.removed[item] = [result.revision, state.?removed[?item].orValue(0)].max()"]
    - ops: [etcd.write]
      onUnknown: Skip
      each: "result.changed ? result.?removes.orValue(args.removes).map(name, place(name)) : []"
      if: "item in state.live && state.live[item].mod < result.revision"
      update: ["delete state.live[item]"]
    - ops: [etcd.write]
      onUnknown: Skip
      each: "result.changed ? result.?ranges.orValue(args.ranges).map(r, [result.cluster, r.key, r.end]) : []"
      update: ["state.ranges[item] = [result.revision, state.ranges[?item].orValue(0)].max()"]
    - {ops: [etcd.write], outcomes: [ok, fail], onUnknown: Skip, update: ["delete state.open[[session, id]]"]}

    - name: read
      ops: [etcd.read, etcd.write, etcd.notify]
      each: "result.facts.filter(f, op != 'etcd.write' || f.mod != result.revision)"
      if: "contradicts(item)"
      let: ["was = state.live[place(item.key)]"]
      assert: "item.exists || mayHaveExpired(was) || (canSearchDeletes(1) ? mayBeDeleted(place(item.key), was) : state.undecided)"
      withinExpression: "params.skew"
      messageExpression: "'%s was written at revision %d and is gone at %d, but nothing deleted it'.format([item.key, was.mod, item.at])"
    # A reply that leaves keys out still counts them.
    - name: list
      ops: [etcd.read]
      if: >-
        (has(result.listedAt) || has(result.count) && !(isOneKey(args) && size(result.facts) == 1))
        && size(state.live) > 0 && size(state.live) <= 1000
      let:
      - "revision = result.?listedAt.or(args.?revision).orValue(result.revision)"
      - "listed = result.facts.map(f, f.key)"
      - "unlisted = has(result.listedAt) ? 0 : result.count - size(listed)"
      - "missing = expectedIn(args, revision).transformMap(where, was, !(where[1] in listed), was)"
      assert: >-
        size(missing) <= unlisted
        || (canSearchDeletes(size(missing)) ? size(missing.filter(where, !mayBeDeleted(where, missing[where]))) <= unlisted : state.undecided)
      withinExpression: "params.skew"
      messageExpression: "'a listing at revision %d lacks a key that nothing deleted, among %s'.format([revision, missing.map(where, where[1])])"
    - name: empty-range
      ops: [etcd.write]
      each: "result.changed ? [] : result.?ranges.orValue(args.call == 'DeleteRange' ? args.ranges : [])"
      if: "size(state.live) > 0 && size(state.live) <= 1000"
      let: ["missing = expectedIn(item, result.revision)"]
      assert: "canSearchDeletes(size(missing)) ? missing.all(where, was, mayBeDeleted(where, was)) : state.undecided"
      withinExpression: "params.skew"
      messageExpression: "'a delete at revision %d found none of %s'.format([result.revision, missing.map(where, where[1])])"

    - ops: [etcd.read, etcd.write, etcd.notify]
      onUnknown: Skip
      each: "result.facts.filter(f, !f.exists)"
      if: "contradicts(item)"
      update: ["delete state.live[place(item.key)]"]
    # Only a current, prompt reply shows that no delete from before the records began is still to be seen.
    # In a keys-only read, a lease of 0 may mean any.
    - ops: [etcd.read, etcd.write]
      onUnknown: Skip
      each: "states().filter(f, has(f.lease) && (has(f.value) || f.lease != 0) && f.at == result.revision && isOwn(f.key))"
      if: >-
        has(state.isWarm) && result.linearizable && end - start < duration('10s')
        && item.mod >= state.?removed[?place(item.key)].orValue(0)
        && (place(item.key) in state.live ? item.mod >= state.live[place(item.key)].mod : size(state.live) < 5000)
      update: ["state.live[place(item.key)] = {'mod': item.mod, 'lease': item.lease}"]
    examples:
    - name: a-delete-timed-out
      params: {prefix: "''", exclude: "[]"}
      expect: Pass
      events: |
        {"op":"tick","time":1}
        {"op":"etcd.read","result":{"cluster":"c","revision":7,"linearizable":true,"facts":[{"key":"a","exists":true,"mod":7,"at":7,"value":"x","lease":0}]},"time":20}
        {"op":"etcd.write","args":{"removes":[],"ranges":[{"key":"a","end":"b"}]},"outcome":"unknown","time":21}
        {"op":"etcd.read","result":{"cluster":"c","revision":8,"linearizable":true,"facts":[{"key":"a","exists":false,"mod":0,"at":8}]},"time":22}
    - name: lost-key
      params: {prefix: "''", exclude: "[]"}
      expect: Violation
      events: |
        {"op":"tick","time":1}
        {"op":"etcd.read","result":{"cluster":"c","revision":7,"linearizable":true,"facts":[{"key":"a","exists":true,"mod":7,"at":7,"value":"x","lease":0}]},"time":20}
        {"op":"etcd.read","result":{"cluster":"c","revision":8,"linearizable":true,"facts":[{"key":"a","exists":false,"mod":0,"at":8}]},"time":22}
        {"op":"tick","time":90}

  - name: deleted-ranges-stay-empty
    description: After a range is deleted, it has only keys that were written since.
      https://etcd.io/docs/v3.5/learning/api/#delete-range
    severity: Critical
    scope: Workload
    order: Reported
    key: "result.cluster"
    afterGap: Reset
    warmup: 0s
    retain: {deletes: 1h}
    rules:
    - ops: [etcd.read, etcd.write]
      onUnknown: Skip
      if: "has(state.deletes) && size(result.facts) > 0"
      let: ["back = result.facts.filter(f, f.exists && state.deletes.exists(d, f.mod < d.revision && d.revision <= f.at && inRange(d, f.key)))"]
      assert: "size(back) == 0"
      messageExpression: "'%s of revision %d is there at revision %d, though its range was deleted between'.format([back[0].key, back[0].mod, back[0].at])"
      update: ["state.deletes = size(back) == 0 ? state.deletes : []"]
    - ops: [etcd.write]
      onUnknown: Skip
      each: "args.call == 'DeleteRange' ? args.ranges : result.?ranges.orValue([])"
      let: ["others = state.?deletes.orValue([]).filter(d, d.key != item.key || d.end != item.end)"]
      update: ["state.deletes = newest(others, 31) + [{'key': item.key, 'end': item.end, 'revision': result.revision}]"]
    examples:
    - name: written-again
      expect: Pass
      events: |
        {"op":"etcd.write","args":{"call":"DeleteRange","ranges":[{"key":"a","end":"b"}]},"result":{"cluster":"c","revision":7,"facts":[]},"time":1}
        {"op":"etcd.read","result":{"cluster":"c","facts":[{"key":"a1","exists":true,"mod":8,"at":8}]},"time":2}
    - name: back-again
      expect: Violation
      events: |
        {"op":"etcd.write","args":{"call":"DeleteRange","ranges":[{"key":"a","end":"b"}]},"result":{"cluster":"c","revision":7,"facts":[]},"time":1}
        {"op":"etcd.read","result":{"cluster":"c","facts":[{"key":"a1","exists":true,"mod":5,"at":8}]},"time":2}

  - name: history-starts-at-the-compaction
    description: A compaction removes the revisions before its own, for good, and no others.
      https://etcd.io/docs/v3.5/op-guide/maintenance/#history-compaction-v3-api-key-value-database
    severity: Critical
    scope: Workload
    order: Reported
    key: "cluster()"
    afterGap: Reset
    warmup: 0s
    retain: {compaction: 1h}
    rules:
    - {ops: [etcd.compact], onUnknown: Skip, update: ["state.compaction = mark(args.revision)"]}
    - name: old-revision
      ops: [etcd.read]
      if: "has(args.revision) && result.linearizable && has(state.compaction) && cameBefore(state.compaction)"
      assert: "args.revision >= state.compaction.revision"
      messageExpression: "'revision %d was read after a compaction at %d'.format([args.revision, state.compaction.revision])"
    - name: current-revision
      ops: [etcd.read]
      outcomes: [fail]
      if: "result.?reason.orValue('') == 'compacted' && args.call == 'Range'"
      assert: "has(args.revision)"
      message: the current revision was said to be compacted
    - name: watch
      ops: [etcd.watch]
      if: "has(result.compacted)"
      assert: "args.start < result.compacted"
      messageExpression: "'a watch from revision %d was cancelled for a compaction at %d'.format([args.start, result.compacted])"
    examples:
    - name: kept-revision
      expect: Pass
      events: |
        {"op":"etcd.compact","args":{"revision":7},"result":{"cluster":"c"},"time":1}
        {"op":"etcd.read","args":{"revision":7},"result":{"cluster":"c","linearizable":true},"time":2}
    - name: history-is-back
      expect: Violation
      events: |
        {"op":"etcd.compact","args":{"revision":7},"result":{"cluster":"c"},"time":1}
        {"op":"etcd.read","args":{"revision":6},"result":{"cluster":"c","linearizable":true},"time":2}

  - name: watches-are-ordered
    description: A watch gets only the changes that it asked for, each once, in order and in whole revisions. Its progress never goes back.
      https://etcd.io/docs/v3.5/learning/api_guarantees/#watch-apis
    severity: Critical
    rules:
    - name: events
      ops: [etcd.notify]
      if: "size(result.facts) > 0"
      let: ["told = result.facts.map(f, [f.mod, f.key, kind(f)])"]
      assert: >-
        result.facts.all(i, f, wants(args, f) && f.mod > result.after && (i == 0 || f.mod >= result.facts[i - 1].mod))
        && (!sharesARevision(result.facts) || told.all(t, told.exists_one(other, other == t)))
      messageExpression: "'the watch on %s had reached revision %d, and then got %s'.format([args.key, result.after, told])"
    - name: progress
      ops: [etcd.notify]
      if: "size(result.facts) == 0"
      assert: "result.through >= result.after"
      messageExpression: "'the watch on %s was to go on from revision %d, and got a progress notice for %d'.format([args.key, result.after + 1, result.through])"
    examples:
    - name: in-order
      expect: Pass
      events: |
        {"op":"etcd.notify","args":{"key":"a","end":"b","puts":true},"result":{"after":6,"facts":[{"key":"a","exists":true,"mod":7}]}}
    - name: told-again
      expect: Violation
      events: |
        {"op":"etcd.notify","args":{"key":"a","end":"b","puts":true},"result":{"after":7,"facts":[{"key":"a","exists":true,"mod":7}]}}
    - name: progress-goes-back
      expect: Violation
      events: |
        {"op":"etcd.notify","args":{"key":"a","end":"b"},"result":{"after":7,"through":2,"facts":[]}}

  - name: watches-miss-nothing
    description: Once a watch gets an event or a progress notice, it has had every earlier change in its range since its start revision.
      https://etcd.io/docs/v3.5/learning/api_guarantees/#watch-apis
    severity: Critical
    scope: Workload
    order: Reported
    afterGap: Reset
    warmup: 0s
    retain: {changes: 10m, spans: 30s}
    rules:
    - name: change-then-notice
      ops: [etcd.notify]
      each: "isOneKey(args) ? [dyn(args.key)] : blocks((result.after + 1) / 32, result.through / 32)"
      key: "[result.cluster, item]"
      if: "has(state.changes) && state.changes.exists(c, result.after < c.mod && c.mod <= result.through && wants(args, c))"
      let: ["passed = span()", "missed = state.changes.filter(c, covers(passed, c) && !([c.mod, c.key] in passed.told))"]
      assert: "size(missed) == 0"
      messageExpression: "'a watch reached revision %d without the %s of %s at %d'.format([result.through, kind(missed[0]), missed[0].key, missed[0].mod])"
    - name: previous-value
      ops: [etcd.notify]
      key: "[result.cluster, args.key]"
      if: "has(result.previous)"
      let: ["passed = span()", "missed = result.previous.filter(c, covers(passed, c) && !([c.mod, c.key] in passed.told))"]
      assert: "size(missed) == 0"
      messageExpression: "'a watch was told that %s had been put at revision %d, but never got that put'.format([missed[0].key, missed[0].mod])"
    # The writer or a reader may hear of a change after the watch has passed it.
    - ops: [etcd.notify]
      onUnknown: Skip
      key: "[result.cluster, isOneKey(args) ? dyn(args.key) : dyn(result.through / 32)]"
      if: "result.through > result.after + (size(result.facts) > 0 ? 1 : 0)"
      let: ["spans = state.?spans.orValue([])"]
      update: ["state.spans = newest(spans, 7) + [span()]"]
    - name: notice-then-change
      ops: [etcd.read, etcd.write]
      each: "filed(recentChanges())"
      key: "[result.cluster, item.under]"
      if: "has(state.spans) && state.spans.exists(s, covers(s, item.change))"
      let: ["c = item.change"]
      assert: "state.spans.all(s, !covers(s, c) || [c.mod, c.key] in s.told)"
      messageExpression: "'a watch has passed revision %d without the %s of %s'.format([c.mod, kind(c), c.key])"
    - ops: [etcd.read, etcd.write, etcd.notify]
      onUnknown: Skip
      each: "filed(recentChanges())"
      key: "[result.cluster, item.under]"
      if: "!(item.change in state.?changes.orValue([]))"
      let: ["changes = state.?changes.orValue([])"]
      update: ["state.changes = (size(changes) < 64 ? changes : newest(changes, 48)) + [item.change]"]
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

  - name: watches-keep-up
    description: A watch gets a change within twice params.watchLag, if its member has the change and still answers its client.
      etcd promises no time, and a client that stops reading has the same effect. https://etcd.io/docs/v3.5/learning/api_guarantees/#watch-apis
    severity: Warning
    scope: Workload
    order: Reported
    afterGap: Reset
    warmup: 0s
    # `owed` has one change for each watch that is behind.
    initial: ["state.watches = {}", "state.owed = {}"]
    memoryLimit: 4Mi
    rules:
    - ops: [etcd.watch, etcd.notify]
      onUnknown: Skip
      if: "has(args.watch) && result.?open.orValue(true) && (size(state.watches) < 100 || [session, args.watch] in state.watches)"
      update:
      - >-
        state.watches[[session, args.watch]] = {'key': args.key, 'end': args.end, 'puts': args.puts, 'deletes': args.deletes,
        'cluster': result.cluster, 'member': result.member, 'reached': [result.through, result.?after.orValue(0)].max()}
    - ops: [etcd.notify]
      onUnknown: Skip
      if: "has(args.watch) && [session, args.watch] in state.owed && state.owed[[session, args.watch]].revision <= result.through"
      update: ["delete state.owed[[session, args.watch]]"]
    - ops: [etcd.watch]
      onUnknown: Skip
      if: "!result.open"
      update: ["delete state.watches[[session, args.watch]]", "delete state.owed[[session, args.watch]]"]
    - ops: [telltale.exit]
      update:
      - "state.watches = state.watches.transformMap(name, w, name[0] != session, w)"
      - "state.owed = state.owed.transformMap(name, o, name[0] != session, o)"
    - ops: [etcd.write]
      onUnknown: Skip
      if: "result.changed && size(state.watches) > 0"
      let: ["changes = result.facts.filter(f, f.mod == result.revision)"]
      update:
      - >-
        state.owed = state.watches.transformMap(name, w,
        name in state.owed || w.reached < result.revision && w.cluster == result.cluster && changes.exists(c, wants(w, c)),
        state.owed[?name].orValue({'revision': result.revision, 'since': end}))
    # The wait starts again when the member answers, since the network may only just have healed.
    - ops: [etcd.read, etcd.write, etcd.lease, etcd.status]
      onUnknown: Skip
      if: "state.watches.exists(name, name[0] == session)"
      let:
      - >-
        late = state.owed.transformMap(name, o, name[0] == session && o.since + params.watchLag < start
        && state.watches[name].member == result.member && o.revision <= result.revision, o.revision)
      assert: "late.all(name, revision, !(name in state.watches) || state.watches[name].reached >= revision)"
      withinExpression: "params.watchLag"
      messageExpression: "'member %s has left a watch without the change at revision %d'.format([result.member, late.map(name, late[name]).min()])"
      update: ["state.owed = state.owed.transformMap(name, o, name in late ? {'revision': o.revision, 'since': end} : o)"]
    examples:
    - name: caught-up
      params: {watchLag: "duration('30s')"}
      expect: Pass
      events: |
        {"op":"etcd.watch","args":{"watch":1,"key":"a","end":"b","puts":true,"deletes":true},"result":{"cluster":"c","member":"m","open":true,"through":6},"session":"s","time":1}
        {"op":"etcd.write","result":{"cluster":"c","member":"m","revision":7,"changed":true,"facts":[{"key":"a","exists":true,"mod":7}]},"session":"s","time":2}
        {"op":"etcd.read","result":{"member":"m","revision":7},"session":"s","time":40}
        {"op":"etcd.notify","args":{"watch":1,"key":"a","end":"b","puts":true,"deletes":true},"result":{"cluster":"c","member":"m","through":7},"session":"s","time":41}
        {"op":"tick","time":200}
    - name: silent
      params: {watchLag: "duration('30s')"}
      expect: Violation
      events: |
        {"op":"etcd.watch","args":{"watch":1,"key":"a","end":"b","puts":true,"deletes":true},"result":{"cluster":"c","member":"m","open":true,"through":6},"session":"s","time":1}
        {"op":"etcd.write","result":{"cluster":"c","member":"m","revision":7,"changed":true,"facts":[{"key":"a","exists":true,"mod":7}]},"session":"s","time":2}
        {"op":"etcd.read","result":{"member":"m","revision":7},"session":"s","time":40}
        {"op":"tick","time":200}

  - name: leases-last-their-ttl
    description: Unless it is revoked, a lease lasts for its TTL from its grant or last renewal. Only this workload may revoke its leases.
      https://etcd.io/docs/v3.5/learning/api/#lease-api
    severity: Critical
    scope: Workload
    order: Reported
    afterGap: Reset
    retain: {promise: 10m, isRevoked: 30m, revoking: 30m, granted: 10m}
    initial: ["state.revoking = {}", "state.granted = {}"]
    rules:
    - {ops: [etcd.revoke], outcomes: [started], key: "args.lease", update: ["state.revoking[[session, id]] = true"]}
    - {ops: [etcd.revoke], outcomes: [ok, unknown], key: "args.lease", update: ["state.isRevoked = true"]}
    - {ops: [etcd.revoke], outcomes: [fail], key: "args.lease", update: ["delete state.revoking[[session, id]]"]}
    - name: reply
      ops: [etcd.lease]
      key: "result.lease"
      if: "isPromised()"
      let: ["promise = state.promise"]
      assert: "result.ttl > 0 || result.ttl == 0 && !saysGone() || has(state.isRevoked) || size(state.revoking) > 0 || !alive(promise.session)"
      withinExpression: "params.skew"
      messageExpression: "'lease %x is gone %s before its time'.format([result.lease, string(promise.until - end)])"
    - name: error
      ops: [etcd.write, etcd.revoke]
      outcomes: [fail]
      each: "notFound()"
      key: "item"
      if: "isPromised()"
      let: ["promise = state.promise"]
      assert: "has(state.isRevoked) || size(state.revoking) > 0 || !alive(promise.session)"
      withinExpression: "params.skew"
      messageExpression: "'lease %x is not found %s before its time'.format([item, string(promise.until - end)])"
    - ops: [etcd.lease]
      onUnknown: Skip
      key: "result.lease"
      if: "isRenewal()"
      let: ["from = args.call == 'LeaseGrant' ? end + params.leaderLag : end"]
      update: ["state.promise = {'cluster': result.cluster, 'session': session, 'from': from, 'until': promisedUntil()}"]

    # A member lists leases without asking the leader, so it must list only those that it has granted itself.
    - ops: [etcd.lease]
      onUnknown: Skip
      key: "'lists'"
      if: "args.call == 'LeaseGrant' && args.lease == 0 && size(state.granted) < 1000"
      update: ["state.granted[result.lease] = {'member': result.member, 'session': session, 'end': end, 'node': node, 'until': promisedUntil()}"]
    - {ops: [etcd.revoke], outcomes: [started, ok, unknown], key: "'lists'", update: ["delete state.granted[args.lease]"]}
    - name: list
      ops: [etcd.leases]
      key: "'lists'"
      if: "result.count == size(result.leases)"
      let: ["missing = state.granted.transformList(lease, g, g.member == result.member && cameBefore(g) && end < g.until && !(lease in result.leases), lease)"]
      assert: "missing.all(lease, !(lease in state.granted) || !alive(state.granted[lease].session))"
      withinExpression: "params.skew"
      messageExpression: "'member %s does not list lease %x, which it granted'.format([result.member, missing[0]])"
    examples:
    - name: renewed
      params: {leaderLag: "duration('1s')"}
      expect: Pass
      events: |
        {"op":"etcd.lease","args":{"call":"LeaseGrant","lease":0},"result":{"cluster":"c","member":"m","lease":5,"ttl":60},"time":1}
        {"op":"etcd.lease","args":{"call":"LeaseKeepAlive"},"result":{"cluster":"c","lease":5,"ttl":60},"time":20}
    - name: gone-early
      params: {leaderLag: "duration('1s')"}
      expect: Violation
      events: |
        {"op":"etcd.lease","args":{"call":"LeaseGrant","lease":0},"result":{"cluster":"c","member":"m","lease":5,"ttl":60},"time":1}
        {"op":"etcd.lease","args":{"call":"LeaseKeepAlive"},"result":{"cluster":"c","lease":5,"ttl":0},"time":20}
        {"op":"tick","time":90}

  - name: leases-expire
    description: By etcd's own count, no lease is past its TTL by more than params.leaseGrace. Until it is revoked, its keys and locks stay.
      https://etcd.io/docs/v3.5/learning/api/#lease-api
    severity: Warning
    rules:
    # A lease that is gone has a TTL of -1.
    - ops: [etcd.lease]
      if: "args.call == 'LeaseTimeToLive'"
      assert: "result.ttl >= -1 - params.leaseGrace.getSeconds()"
      messageExpression: "'lease %x should have ended %d seconds ago, and is still there'.format([result.lease, -result.ttl])"
    examples:
    - name: gone
      expect: Pass
      events: |
        {"op":"etcd.lease","args":{"call":"LeaseTimeToLive"},"result":{"lease":5,"ttl":-1}}
    - name: overdue
      params: {leaseGrace: "duration('1m')"}
      expect: Violation
      events: |
        {"op":"etcd.lease","args":{"call":"LeaseTimeToLive"},"result":{"lease":5,"ttl":-300}}

  - name: revoked-leases-stay-gone
    description: A lease that was revoked cannot be renewed, listed or given to a key.
      https://etcd.io/docs/v3.5/learning/api/#lease-api
    severity: Critical
    scope: Workload
    order: Reported
    afterGap: Reset
    warmup: 0s
    retain: {isUnique: 10m, revoked: 10m}
    rules:
    # Anyone may grant again an ID that a client chose, so only those that etcd chose are followed.
    - ops: [etcd.lease]
      onUnknown: Skip
      key: "result.lease"
      if: "args.lease == 0 || has(state.isUnique)"
      update: ["state.isUnique = true"]
    - ops: [etcd.lease]
      outcomes: [started, ok, unknown]
      key: "args.lease"
      if: "args.call == 'LeaseGrant'"
      update: ["delete state.isUnique"]
    - ops: [etcd.revoke]
      onUnknown: Skip
      key: "args.lease"
      update: ["state.revoked = {'revision': result.revision, 'member': result.member, 'end': end, 'node': node}"]
    - name: reply
      ops: [etcd.lease]
      key: "result.lease"
      if: "has(state.isUnique)"
      assert: "!has(state.revoked) || saysGone() || start <= state.revoked.end + params.leaderLag + params.skew"
      messageExpression: "'lease %x has a TTL of %d after it was revoked'.format([result.lease, result.ttl])"
    - name: put
      ops: [etcd.write]
      each: "result.facts.filter(f, f.mod == result.revision && f.?lease.orValue(0) != 0)"
      key: "item.lease"
      if: "has(state.isUnique)"
      assert: "!has(state.revoked) || item.mod <= state.revoked.revision"
      messageExpression: "'%s was given lease %x after that was revoked'.format([item.key, item.lease])"
    - name: list
      ops: [etcd.leases]
      each: "result.leases"
      key: "item"
      if: "has(state.isUnique)"
      assert: "!has(state.revoked) || state.revoked.member != result.member || !cameBefore(state.revoked)"
      messageExpression: "'member %s lists lease %x, which it revoked'.format([result.member, item])"
    examples:
    - name: gone
      expect: Pass
      events: |
        {"op":"etcd.lease","args":{"call":"LeaseGrant","lease":0},"result":{"lease":5,"ttl":60},"time":1}
        {"op":"etcd.revoke","args":{"lease":5},"result":{"member":"m","revision":8},"time":2}
        {"op":"etcd.lease","args":{"call":"LeaseKeepAlive","lease":5},"result":{"lease":5,"ttl":0},"time":50}
    - name: a-deposed-leader-answers
      params: {leaderLag: "duration('5s')"}
      expect: Pass
      events: |
        {"op":"etcd.lease","args":{"call":"LeaseGrant","lease":0},"result":{"lease":5,"ttl":60},"time":1}
        {"op":"etcd.revoke","args":{"lease":5},"result":{"member":"m","revision":8},"time":2}
        {"op":"etcd.lease","args":{"call":"LeaseTimeToLive","lease":5},"result":{"lease":5,"ttl":55},"time":6}
    - name: back-again
      params: {leaderLag: "duration('1s')"}
      expect: Violation
      events: |
        {"op":"etcd.lease","args":{"call":"LeaseGrant","lease":0},"result":{"lease":5,"ttl":60},"time":1}
        {"op":"etcd.revoke","args":{"lease":5},"result":{"member":"m","revision":8},"time":2}
        {"op":"etcd.lease","args":{"call":"LeaseKeepAlive","lease":5},"result":{"lease":5,"ttl":60},"time":50}

  - name: keys-end-with-their-lease
    description: Once a lease is revoked, or etcd says that it is gone, the keys that were attached to it are deleted.
      https://etcd.io/docs/v3.5/learning/api/#lease-api
    severity: Critical
    scope: Workload
    order: Reported
    afterGap: Reset
    warmup: 0s
    retain: {revokedAt: 10m, attached: 10m, gone: 1h}
    rules:
    - {ops: [etcd.revoke], onUnknown: Skip, key: "[result.cluster, args.lease]", update: ["state.revokedAt = result.revision"]}
    # The ID may be granted again, so only the keys that had it before are known to be gone.
    - ops: [etcd.write, etcd.revoke]
      outcomes: [fail]
      each: "notFound()"
      key: "[result.cluster, item]"
      if: "has(state.attached) && cameBefore(state.attached)"
      update: ["state.gone = {'revision': state.attached.revision, 'end': end, 'node': node}"]
    # With no `granted`, a TTL of -1 may also be that of a lease which has just run out.
    - ops: [etcd.lease]
      onUnknown: Skip
      key: "[result.cluster, result.lease]"
      if: "saysGone() && !has(state.gone) && has(state.attached) && start > state.attached.end + params.leaderLag + params.skew"
      let: ["isSure = has(result.granted) || result.ttl == 0"]
      update: ["state.gone = {'revision': state.attached.revision, 'end': isSure ? end : end + params.leaseGrace, 'node': node}"]
    - name: revoked
      ops: [etcd.read, etcd.write]
      each: "result.facts.filter(f, f.?lease.orValue(0) != 0 && (op == 'etcd.read' || f.mod < result.revision))"
      key: "[result.cluster, item.lease]"
      assert: "!has(state.revokedAt) || item.at < state.revokedAt || item.mod > state.revokedAt"
      messageExpression: "'%s is there at revision %d, though its lease was revoked at %d'.format([item.key, item.at, state.revokedAt])"
    - name: gone
      ops: [etcd.read]
      each: "result.facts.filter(f, f.?lease.orValue(0) != 0 && f.at == result.revision)"
      key: "[result.cluster, item.lease]"
      if: "has(state.gone) && !has(state.revokedAt) && result.linearizable && cameBefore(state.gone)"
      assert: "item.mod > state.gone.revision"
      messageExpression: "'%s is still there, though etcd has said that its lease %x is gone'.format([item.key, item.lease])"
    - ops: [etcd.read, etcd.write]
      onUnknown: Skip
      each: "result.facts.filter(f, f.?lease.orValue(0) != 0)"
      key: "[result.cluster, item.lease]"
      if: "item.mod > state.?attached.?revision.orValue(0)"
      update: ["state.attached = mark(item.mod)"]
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
