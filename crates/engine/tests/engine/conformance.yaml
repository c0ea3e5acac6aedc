# Cases for docs/language.md. Each is one checker, its events, and the verdicts that the page implies:
# counts: [passed, violations, inconclusive, errors]. Linearizable cases give `violated` alone.
- name: read-returns-last-write
  checker: &register
    key: "args.key"
    rules:
    - {ops: [put], update: ["state.value = args.value"]}
    - {ops: [get], assert: "result.value == state.value"}
  events: |
    {"op":"get","args":{"key":"a"},"result":{"value":0}}
    {"op":"put","args":{"key":"a","value":1}}
    {"op":"put","args":{"key":"b","value":2}}
    {"op":"get","args":{"key":"a"},"result":{"value":1.0}}
    {"op":"get","args":{"key":"b"},"result":{"value":1}}
  counts: [1, 1, 1, 0]
- name: failed-write-has-no-effect
  checker: *register
  events: |
    {"op":"put","args":{"key":"a","value":1}}
    {"op":"put","args":{"key":"a","value":2},"outcome":"fail"}
    {"op":"get","args":{"key":"a"},"result":{"value":2}}
  counts: [0, 1, 0, 0]
- name: timed-out-write-makes-doubt
  checker: *register
  events: |
    {"op":"put","args":{"key":"a","value":1}}
    {"op":"put","args":{"key":"a","value":2},"outcome":"unknown"}
    {"op":"get","args":{"key":"a"},"result":{"value":2}}
    {"op":"put","args":{"key":"a","value":3}}
    {"op":"get","args":{"key":"a"},"result":{"value":3}}
  counts: [1, 0, 1, 0]
- name: missing-field-is-an-error
  checker: *register
  events: |
    {"op":"put","args":{"key":"a","value":1}}
    {"op":"get","args":{"key":"a"},"result":{"val":1}}
    {"op":"get","args":{},"result":{"value":1}}
  counts: [0, 0, 0, 2]
- name: integers-keep-64-bits
  checker: *register
  events: |
    {"op":"put","args":{"key":"a","value":72057691333001217}}
    {"op":"get","args":{"key":"a"},"result":{"value":72057691333001216}}
  counts: [0, 1, 0, 0]
- name: events-are-taken-by-end-time
  checker: *register
  events: |
    {"op":"put","args":{"key":"a","value":1},"time":1700000000.000}
    {"op":"get","args":{"key":"a"},"result":{"value":2},"time":"2023-11-14T22:13:20.050Z"}
    {"op":"put","args":{"key":"a","value":2},"time":1700000000020}
  counts: [1, 0, 0, 0]
- name: hole-in-seq-never-accuses
  checker:
    key: "args.key"
    initial: ["state.value = null"]
    rules:
    - {ops: [put], update: ["state.value = args.value"]}
    - {ops: [get], assert: "result.value == state.value"}
  events: |
    {"op":"get","args":{"key":"a"},"result":{"value":null},"seq":1,"time":1}
    {"op":"tick","seq":3,"time":2}
    {"op":"get","args":{"key":"a"},"result":{"value":7},"seq":4,"time":600}
    {"op":"put","args":{"key":"a","value":8},"seq":5,"time":601}
    {"op":"get","args":{"key":"a"},"result":{"value":7},"seq":6,"time":602}
  counts: [1, 1, 1, 0]
- name: at-most-once
  checker: &once
    key: "args.id"
    afterGap: Reset
    retain: {seen: 1m}
    rules:
    - {ops: [deliver], assert: "!has(state.seen)", update: ["state.seen = true"]}
  events: |
    {"op":"deliver","args":{"id":1},"time":1}
    {"op":"deliver","args":{"id":2},"time":2}
    {"op":"deliver","args":{"id":1.0},"time":3}
    {"op":"deliver","args":{"id":2},"time":100}
  counts: [3, 1, 0, 0]
- name: a-resend-is-not-a-duplicate
  checker: *once
  events: |
    {"op":"deliver","args":{"id":1},"seq":1,"time":1}
    {"op":"deliver","args":{"id":1},"seq":1,"time":1}
  counts: [1, 0, 0, 0]
- name: reset-has-a-warm-up
  checker:
    key: "args.id"
    afterGap: Reset
    rules:
    - {ops: [publish], update: ["state.published = true"]}
    - {ops: [deliver], assert: "has(state.published)"}
  events: |
    {"op":"tick","seq":1,"time":1}
    {"op":"tick","seq":3,"time":2}
    {"op":"deliver","args":{"id":"a"},"seq":4,"time":5}
    {"op":"deliver","args":{"id":"b"},"seq":5,"time":20}
  counts: [0, 1, 1, 0]
- name: deadline
  checker: &deadline
    key: "args.id"
    afterGap: Reset
    rules:
    - {ops: [reply], update: ["state.replied = true"]}
    - {ops: [request], assert: "has(state.replied)", within: 2s}
  events: |
    {"op":"request","args":{"id":"met"},"time":1}
    {"op":"request","args":{"id":"late"},"time":1}
    {"op":"reply","args":{"id":"met"},"time":2}
    {"op":"reply","args":{"id":"late"},"time":4}
    {"op":"request","args":{"id":"open"},"time":5}
  counts: [1, 1, 1, 0]
- name: gap-cancels-a-deadline
  checker: *deadline
  events: |
    {"op":"request","args":{"id":"a"},"seq":1,"time":1}
    {"op":"tick","seq":3,"time":2}
    {"op":"tick","seq":4,"time":60}
  counts: [0, 0, 1, 0]
- name: silence-misses-a-deadline
  checker:
    afterGap: Reset
    rules:
    - {ops: [beat], update: ["state.last = end"]}
    - {ops: [telltale.start, beat], assert: "has(state.last) && state.last > end", within: 5s}
  events: |
    {"op":"tick","time":1}
    {"op":"tick","time":10}
  counts: [0, 1, 0, 0]
- name: operation-never-completes
  checker:
    key: "[session, id]"
    afterGap: Reset
    rules:
    - {outcomes: [ok, fail], ops: [alter], onUnknown: Skip, update: ["state.done = true"]}
    - {outcomes: [started], assert: "has(state.done)", within: 30s}
  events: |
    {"op":"alter","id":1,"outcome":"started","time":1}
    {"op":"alter","id":2,"outcome":"started","time":2}
    {"op":"alter","id":1,"time":3}
    {"op":"tick","time":60}
  counts: [1, 1, 0, 0]
- name: a-departed-watcher-is-owed-nothing
  checker:
    afterGap: Reset
    initial: ["state.watchers = {}"]
    rules:
    - {ops: [watch], update: ["state.watchers[session] = 0"]}
    - {ops: [put], assert: "state.watchers.all(w, told, !alive(w) || told >= result.revision)", within: 2s}
  events: |
    {"op":"watch","session":"w","time":1}
    {"op":"put","result":{"revision":1},"time":2}
    {"op":"telltale.exit","session":"w","time":3}
    {"op":"tick","time":9}
  counts: [1, 0, 0, 0]
- name: each-fans-out
  checker:
    afterGap: Reset
    rules:
    - ops: [poll]
      each: "result.records"
      key: "item.partition"
      assert: "!has(state.offset) || item.offset > state.offset"
      update: ["state.offset = item.offset"]
  events: |
    {"op":"poll","result":{"records":[{"partition":0,"offset":1},{"partition":1,"offset":1},{"partition":0,"offset":2}]}}
    {"op":"poll","result":{"records":[{"partition":1,"offset":1}]}}
  counts: [3, 1, 0, 0]
- name: lets-and-updates-run-in-order
  checker:
    params: {total: "100"}
    rules:
    - ops: [audit]
      let: ["balances = result.accounts.map(a, a.balance)", "total = balances.sum()"]
      assert: "total == params.total"
      update: ["state.n = total", "state.twice = state.n * 2"]
    - {ops: [audit], assert: "state.twice == 200"}
  events: |
    {"op":"audit","result":{"accounts":[{"balance":60},{"balance":40}]}}
    {"op":"audit","result":{"accounts":[{"balance":60},{"balance":41}]}}
  counts: [2, 2, 0, 0]
- name: false-and-unknown-is-false
  checker:
    rules:
    - {ops: [set], update: ["state.x = 1"]}
    - {ops: [look], assert: "state.x == 1 && args.fine"}
  events: |
    {"op":"look","args":{"fine":false}}
    {"op":"look","args":{"fine":true}}
  counts: [0, 1, 1, 0]
- name: overlapping-read-may-see-either
  checker: &linear
    order: Linearizable
    key: "args.key"
    rules:
    - {ops: [put], update: ["state.value = args.value"]}
    - {ops: [get], assert: "result.value == state.value"}
    - {ops: [peek], staleness: 2s, assert: "result.value == state.value"}
  events: |
    {"op":"put","args":{"key":"a","value":1},"start":1,"end":2}
    {"op":"get","args":{"key":"a"},"result":{"value":1},"start":3.1,"end":3.2}
    {"op":"get","args":{"key":"a"},"result":{"value":2},"start":3.3,"end":3.4}
    {"op":"put","args":{"key":"a","value":2},"start":3,"end":4}
  violated: false
- name: reads-may-not-go-back
  checker: *linear
  events: |
    {"op":"put","args":{"key":"a","value":1},"start":1,"end":2}
    {"op":"get","args":{"key":"a"},"result":{"value":2},"start":3.1,"end":3.2}
    {"op":"get","args":{"key":"a"},"result":{"value":1},"start":3.3,"end":3.4}
    {"op":"put","args":{"key":"a","value":2},"start":3,"end":4}
  violated: true
- name: timed-out-write-may-land-late
  checker: *linear
  events: |
    {"op":"put","args":{"key":"a","value":1},"start":1,"end":2,"outcome":"unknown"}
    {"op":"put","args":{"key":"a","value":2},"start":3,"end":4}
    {"op":"get","args":{"key":"a"},"result":{"value":1},"start":50,"end":51}
  violated: false
- name: stale-read-within-its-bound
  checker: *linear
  events: |
    {"op":"put","args":{"key":"a","value":1},"start":1,"end":2}
    {"op":"put","args":{"key":"a","value":2},"start":3,"end":4}
    {"op":"peek","args":{"key":"a"},"result":{"value":1},"start":5,"end":5.1}
  violated: false
- name: functions-read-their-arguments-params-the-event-and-state
  checker:
    params: {most: "2"}
    functions: {"limit()": "params.most", "isSeen(k)": "k in state.seen", "fits(n)": "n <= limit() && !isSeen(args.id)"}
    rules: [{assert: "fits(args.n)", update: ["state.seen[args.id] = true"]}]
  events: |
    {"op":"a","args":{"id":1,"n":2}}
    {"op":"a","args":{"id":2,"n":3}}
    {"op":"a","args":{"id":1,"n":0}}
  counts: [1, 2, 0, 0]
- name: a-function-and-its-caller-hide-no-name-from-each-other
  checker:
    functions:
      "within(n, all)": "all.exists(p, p == n)"
      "isGet()": "op == 'get'"
      "isList(x)": "type(x) == list"
    rules:
    - {assert: "args.want.all(p, within(p, args.have))"}
    - {assert: "args.want.all(op, isGet())"}
    - {let: ["list = args.want"], assert: "isList(list)"}
    - {assert: "args.want.all(p, within(within(p, args.have), [false, args.want[0] == 1]))"}
  events: |
    {"op":"get","args":{"want":[1,2],"have":[1]}}
  counts: [3, 1, 0, 0]
  message: "`args.want.all(p, within(p, args.have))` is false: args.want = [1,2], args.have = [1]"
- name: an-argument-is-evaluated-only-where-the-body-needs-it
  checker:
    functions: {"either(test, a, b)": "test ? a : b", "hasA(m)": "has(m.a)"}
    rules:
    - {assert: "either(has(args.n), args.n, 0) == 0 && !hasA(state.m)", update: ["state.m.a = 1"]}
  events: |
    {"op":"a"}
    {"op":"a"}
  counts: [1, 1, 0, 0]
- name: keys-that-are-left-out-get-no-check
  checker: &filtered
    params: {prefix: "['a', 'b']", exclude: "'ax'"}
    functions:
      "listOf(x)": "type(x) == list ? x : [x]"
      "checked(name)": "listOf(params.prefix).exists(p, name.startsWith(p)) && !listOf(params.exclude).exists(p, name.startsWith(p))"
    if: "!has(args.db) || args.db == 0"
    key: "args.key"
    keys: "checked(key)"
    rules:
    - {ops: [put], update: ["state.value = args.value"]}
    - {ops: [flush], keys: "key >= args.from", update: ["state.value = null"]}
    - {ops: [get], assert: "result.value == state.value"}
    - {ops: [mget], each: "args.keys", key: "item", assert: "result.values[index] == state.value"}
  events: &filtered-events |
    {"op":"put","args":{"key":"a","value":1}}
    {"op":"put","args":{"key":"ax","value":1}}
    {"op":"put","args":{"key":"c","value":1},"outcome":"unknown"}
    {"op":"put","args":{"key":"a","value":2,"db":1}}
    {"op":"put","args":{"value":2,"db":1},"outcome":"unknown"}
    {"op":"flush","args":{"from":"","db":1}}
    {"op":"get","args":{"key":"ax"},"result":{"value":2}}
    {"op":"get","args":{"key":"c"},"result":{"value":2}}
    {"op":"mget","args":{"keys":["c","a"]},"result":{"values":[7,1]}}
    {"op":"flush","args":{"from":""}}
    {"op":"get","args":{"key":"c"},"result":{"value":2}}
    {"op":"get","args":{"key":"b"},"result":{"value":2}}
  counts: [1, 1, 0, 0]
- name: keys-that-are-left-out-in-the-reported-order
  checker: {<<: *filtered, order: Reported}
  events: *filtered-events
  counts: [1, 1, 0, 0]
- name: keys-that-are-left-out-of-a-reference-model
  checker: {<<: *filtered, order: Linearizable}
  events: *filtered-events
  counts: [1, 1, 0, 0]
- name: a-filter-on-the-outcome-hides-no-write-that-timed-out
  checker: &by-outcome
    if: "outcome == 'ok' && (op == 'get' || has(result.revision))"
    rules:
    - {ops: [put], update: ["state.value = args.value"]}
    - {ops: [get], assert: "result.value == state.value"}
  events: &timed-out |
    {"op":"put","args":{"value":1},"result":{"revision":1},"start":1,"end":2}
    {"op":"put","args":{"value":2},"outcome":"unknown","start":3,"end":4}
    {"op":"get","result":{"value":2},"start":5,"end":6}
  violated: false
- name: a-filter-on-the-result-hides-no-write-that-timed-out
  checker: {<<: *by-outcome, if: "op == 'get' || has(result.revision)"}
  events: *timed-out
  violated: false
- name: a-filter-on-the-outcome-hides-no-write-that-timed-out-from-a-reference-model
  checker: {<<: *by-outcome, order: Linearizable}
  events: *timed-out
  violated: false
- name: an-open-write-that-is-left-out-explains-nothing
  checker: *filtered
  events: |
    {"op":"put","args":{"key":"a","value":1},"start":1,"end":2}
    {"op":"put","args":{"key":"a","value":2,"db":1},"outcome":"started","id":1,"start":3}
    {"op":"get","args":{"key":"a"},"result":{"value":2},"start":4,"end":5}
  counts: [0, 1, 0, 0]
- name: an-open-write-is-not-left-out-for-an-outcome-that-it-has-yet-to-get
  checker: {<<: *filtered, if: "outcome in ['ok', 'unknown']", order: Linearizable}
  events: |
    {"op":"put","args":{"key":"a","value":1},"start":1,"end":2}
    {"op":"put","args":{"key":"a","value":2},"outcome":"started","id":1,"start":3}
    {"op":"get","args":{"key":"a"},"result":{"value":2},"start":4,"end":5}
  violated: false
- name: a-write-for-which-keys-cannot-be-computed-is-a-gap
  checker: *filtered
  events: |
    {"op":"put","args":{"key":"a","value":1}}
    {"op":"put","args":{"key":7,"value":2}}
    {"op":"get","args":{"key":"a"},"result":{"value":2}}
  counts: [0, 0, 1, 1]
- name: a-bulk-write-for-which-if-is-unknown-is-a-gap
  checker: *filtered
  events: |
    {"op":"put","args":{"key":"a","value":1}}
    {"op":"flush","args":{"from":"","db":"<Database>"}}
    {"op":"get","args":{"key":"a"},"result":{"value":1}}
    {"op":"get","args":{"key":"a","db":"<Database>"},"result":{"value":1}}
  counts: [0, 0, 2, 0]
- name: the-checkers-if-is-not-for-telltales-own-events
  checker:
    if: "args.mine"
    rules:
    - {ops: [beat], update: ["state.seen = true"]}
    - {ops: [telltale.start], assert: "has(state.seen)", within: 1s}
  events: |
    {"op":"beat","args":{"mine":false},"end":1}
    {"op":"beat","args":{"mine":false},"end":5}
  counts: [0, 1, 0, 0]
