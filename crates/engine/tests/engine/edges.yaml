# In the form of conformance.yaml. `message` is that of the first violation.
- name: the-default-message-shows-what-was-read
  checker: &register
    key: "args.key"
    rules:
    - {ops: [put], update: ["state.value = args.value"]}
    - {ops: [get], assert: "result.value == state.value"}
  events: |
    {"op":"put","args":{"key":"a","value":1}}
    {"op":"get","args":{"key":"a"},"result":{"value":"x"}}
  counts: [0, 1, 0, 0]
  message: '`result.value == state.value` is false: result.value = "x", state.value = 1'
- name: a-broken-line-is-a-gap-and-what-came-before-stands
  checker: *register
  events: |
    {"op":"put","args":{"key":"a","value":1}}
    {"op":"get","args":{"key":"a"},"result":{"value":9}}
    {"op":"put","args":{"key":"a","val
    {"op":"get","args":{"key":"a"},"result":{"value":2}}
    {"op":"put","args":{"key":"a","value":3}}
    {"op":"get","args":{"key":"a"},"result":{"value":3}}
  counts: [1, 1, 1, 0]
- name: a-late-write-is-a-gap-on-its-own-key-and-excuses-what-it-explains
  checker: *register
  events: |
    {"op":"put","args":{"key":"a","value":1},"time":1}
    {"op":"put","args":{"key":"b","value":1},"time":1}
    {"op":"get","args":{"key":"a"},"result":{"value":2},"time":3}
    {"op":"get","args":{"key":"b"},"result":{"value":2},"time":3}
    {"op":"tick","time":4}
    {"op":"put","args":{"key":"a","value":2},"time":2}
    {"op":"get","args":{"key":"a"},"result":{"value":2},"time":5}
    {"op":"get","args":{"key":"b"},"result":{"value":1},"time":5}
  counts: [1, 1, 2, 0]
- name: a-late-read-is-inconclusive-and-changes-nothing
  checker: *register
  events: |
    {"op":"put","args":{"key":"a","value":1},"time":1}
    {"op":"put","args":{"key":"a","value":2},"time":3}
    {"op":"tick","time":4}
    {"op":"get","args":{"key":"a"},"result":{"value":1},"time":2}
    {"op":"get","args":{"key":"a"},"result":{"value":2},"time":5}
  counts: [1, 0, 1, 0]
- name: a-hole-reaches-back-to-its-sessions-previous-event
  checker: *register
  events: |
    {"op":"put","args":{"key":"a","value":1},"session":"r","time":1}
    {"op":"get","args":{"key":"a"},"result":{"value":9},"session":"r","time":2}
    {"op":"tick","session":"w","seq":1,"time":3}
    {"op":"get","args":{"key":"a"},"result":{"value":2},"session":"r","time":5}
    {"op":"tick","session":"r","time":6}
    {"op":"tick","session":"w","seq":3,"time":7}
  counts: [0, 1, 1, 0]
- name: a-hole-explains-no-check-that-reads-only-its-event
  checker:
    rules: [{ops: [get], assert: "args.fine"}]
  events: |
    {"op":"tick","session":"w","seq":1,"time":1}
    {"op":"get","args":{"fine":false},"time":2}
    {"op":"tick","session":"w","seq":3,"time":7}
  counts: [0, 1, 0, 0]
- name: the-same-seq-on-another-event-is-a-gap
  checker: *register
  events: |
    {"op":"put","args":{"key":"a","value":1},"seq":1}
    {"op":"get","args":{"key":"a"},"result":{"value":2},"seq":1}
  counts: [0, 0, 1, 0]
- name: a-write-with-no-key-may-have-been-to-any
  checker: *register
  events: |
    {"op":"put","args":{"key":"a","value":1}}
    {"op":"put","args":{"value":2}}
    {"op":"get","args":{"key":"a"},"result":{"value":2}}
  counts: [0, 0, 1, 1]
- name: a-write-with-no-value-leaves-doubt
  checker: *register
  events: |
    {"op":"put","args":{"key":"a","value":1}}
    {"op":"put","args":{"key":"a"}}
    {"op":"get","args":{"key":"a"},"result":{"value":2}}
  counts: [0, 0, 1, 1]
- name: a-completion-inherits-its-args
  checker: *register
  events: |
    {"op":"put","id":1,"outcome":"started","args":{"key":"a","value":1}}
    {"op":"put","id":1}
    {"op":"get","args":{"key":"a"},"result":{"value":1}}
  counts: [1, 0, 0, 0]
- name: an-exit-makes-its-open-operations-unknown
  checker: *register
  events: |
    {"op":"put","args":{"key":"a","value":1}}
    {"op":"put","id":1,"session":"s","outcome":"started","args":{"key":"a","value":2}}
    {"op":"telltale.exit","session":"s"}
    {"op":"get","args":{"key":"a"},"result":{"value":2}}
  counts: [0, 0, 1, 0]
- name: doubt-touches-one-entry
  checker: &set
    initial: ["state.members = {}"]
    rules:
    - {ops: [add], update: ["state.members[args.id] = true"]}
    - {ops: [remove], update: ["delete state.members[args.id]"]}
    - {ops: [find], assert: "result.found == (args.id in state.members)"}
    - {ops: [count], assert: "result.count == size(state.members)"}
  events: |
    {"op":"add","args":{"id":1},"outcome":"unknown"}
    {"op":"find","args":{"id":1},"result":{"found":true}}
    {"op":"find","args":{"id":2},"result":{"found":true}}
    {"op":"count","result":{"count":1}}
    {"op":"remove","args":{"id":1}}
    {"op":"count","result":{"count":0}}
  counts: [1, 1, 2, 0]
- name: after-a-gap-only-what-is-set-or-deleted-is-known
  checker: *set
  events: |
    not an event
    {"op":"add","args":{"id":1}}
    {"op":"remove","args":{"id":2}}
    {"op":"find","args":{"id":1},"result":{"found":true}}
    {"op":"find","args":{"id":2},"result":{"found":false}}
    {"op":"find","args":{"id":3},"result":{"found":true}}
    {"op":"count","result":{"count":5}}
  counts: [2, 0, 2, 0]
- name: an-unknown-if-makes-no-accusation-and-leaves-doubt
  checker:
    initial: ["state.y = 0"]
    rules:
    - {ops: [a], if: "state.x > 0", assert: "false", update: ["state.y = 1"]}
    - {ops: [b], assert: "state.y == 1"}
    - {ops: [c], update: ["state.x = 1"]}
  events: |
    {"op":"a"}
    {"op":"b"}
  counts: [0, 0, 2, 0]
- name: a-time-out-has-no-result-and-that-is-no-error
  checker:
    initial: ["state.n = 0", "state.m = 0"]
    rules:
    - {ops: [inc], if: "result.done", update: ["state.n = result.n"]}
    - {ops: [inc], if: "args.big", update: ["state.m = 1"]}
    - {ops: [look], assert: "state.n == 7"}
    - {ops: [look], assert: "state.m == 0"}
  events: |
    {"op":"inc","args":{"big":false},"outcome":"unknown"}
    {"op":"look"}
  counts: [1, 0, 1, 0]
- name: a-rule-counts-one-error-however-many-it-hits
  checker:
    rules:
    - {let: ["a = args.x", "b = args.y"], assert: "a == b", update: ["state.a = a", "state.b = args.z"]}
  events: |
    {"op":"any"}
    {"op":"telltale.exit"}
  counts: [0, 0, 0, 1]
- name: a-bad-message-loses-no-violation
  checker:
    rules: [{assert: "false", messageExpression: "'x' + args.none"}]
  events: |
    {"op":"any"}
  counts: [0, 1, 0, 1]
  message: "`false` is false"
- name: a-let-is-a-copy
  checker:
    initial: ["state.m = {'a': 1}"]
    rules:
    - {let: ["old = state.m"], update: ["state.m.a = 2", "state.before = old.a"]}
    - {assert: "state.before == 1 && state.m.a == 2"}
  events: |
    {"op":"any"}
  counts: [1, 0, 0, 0]
- name: a-reply-at-the-very-deadline-is-in-time
  checker: &deadline
    key: "args.id"
    afterGap: Reset
    rules:
    - {ops: [reply], update: ["state.replied = true"]}
    - {ops: [undo], update: ["delete state.replied"]}
    - {ops: [request], assert: "has(state.replied)", withinExpression: "duration(args.within)"}
  events: |
    {"op":"request","args":{"id":1,"within":"2s"},"time":1}
    {"op":"request","args":{"id":2,"within":"2s"},"time":1}
    {"op":"reply","args":{"id":1},"time":3}
  counts: [1, 1, 0, 0]
- name: a-deadline-that-held-once-has-passed
  checker: *deadline
  events: |
    {"op":"request","args":{"id":1,"within":"9s"},"time":1}
    {"op":"reply","args":{"id":1},"time":2}
    {"op":"undo","args":{"id":1},"time":3}
    {"op":"tick","time":20}
  counts: [1, 0, 0, 0]
- name: a-deadline-from-the-warm-up-cannot-accuse-after-it
  checker: *deadline
  events: |
    not an event
    {"op":"request","args":{"id":1,"within":"20s"},"time":1700000001}
    {"op":"tick","time":1700000060}
  counts: [0, 0, 1, 0]
- name: a-start-follows-each-warm-up
  checker:
    afterGap: Reset
    rules:
    - {ops: [telltale.start], assert: "end == timestamp(1) || end == timestamp(12)"}
  events: |
    {"op":"tick","seq":1,"time":1}
    {"op":"tick","seq":3,"time":2}
    {"op":"tick","seq":4,"time":30}
  counts: [2, 0, 0, 0]
- name: entries-expire-one-by-one-and-their-map-stays
  checker:
    initial: ["state.seen = {}"]
    retain: {seen: 10s}
    rules:
    - {ops: [add], update: ["state.seen[args.id] = true"]}
    - {ops: [look], assert: "state.seen.map(id, id) == args.ids"}
  events: |
    {"op":"add","args":{"id":1},"time":1}
    {"op":"add","args":{"id":2},"time":2}
    {"op":"add","args":{"id":1},"time":8}
    {"op":"look","args":{"ids":[1,2]},"time":11.5}
    {"op":"look","args":{"ids":[1]},"time":13}
    {"op":"look","args":{"ids":[]},"time":30}
  counts: [3, 0, 0, 0]
- name: doubt-ends-when-anything-lost-would-have-expired
  checker:
    retain: {seen: 10s}
    rules:
    - {assert: "!(args.id in state.seen)", update: ["state.seen[args.id] = true"]}
  events: |
    not an event
    {"op":"deliver","args":{"id":1},"time":1}
    {"op":"deliver","args":{"id":2},"time":9}
    {"op":"deliver","args":{"id":3},"time":12}
    {"op":"deliver","args":{"id":2},"time":13}
  counts: [1, 1, 2, 0]
- name: an-evicted-key-is-doubtful-and-a-new-one-is-not
  checker:
    key: "args.id"
    memoryLimit: 1Ki
    rules:
    - {ops: [publish], update: ["state.published = true"]}
    - {ops: [deliver], assert: "has(state.published)"}
  events: |
    {"op":"publish","args":{"id":1}}
    {"op":"publish","args":{"id":2}}
    {"op":"publish","args":{"id":3}}
    {"op":"publish","args":{"id":4}}
    {"op":"deliver","args":{"id":1}}
    {"op":"deliver","args":{"id":4}}
    {"op":"deliver","args":{"id":5}}
  counts: [1, 1, 1, 0]
- name: the-cost-limit-is-an-error
  checker:
    rules:
    - assert: "args.l.all(a, args.l.all(b, args.l.all(c, args.l.all(d, args.l.all(e, args.l.all(f, args.l.all(g, true)))))))"
  events: |
    {"op":"any","args":{"l":[0,1,2,3,4,5,6,7,8,9]}}
    {"op":"any","args":{"l":[0]}}
  counts: [1, 0, 0, 1]
- name: a-doubt-outlasts-the-gap-before-it
  checker:
    retain: {seen: 10s}
    rules:
    - {ops: [add], update: ["state.seen[args.id] = true"]}
    - {ops: [find], assert: "args.id in state.seen"}
  events: |
    not an event
    {"op":"tick","time":1}
    {"op":"add","args":{"id":1},"outcome":"unknown","time":9}
    {"op":"find","args":{"id":1},"time":12}
  counts: [0, 0, 1, 0]
- name: what-initial-set-may-outlive-any-retention
  checker:
    initial: ["state.seen = {1: true}"]
    retain: {seen: 1s}
    rules: [{ops: [find], assert: "1 in state.seen"}]
  events: |
    {"op":"find","time":1}
    {"op":"find","time":5}
    not an event
    {"op":"tick","time":6}
    {"op":"find","time":60}
  counts: [2, 0, 1, 0]
- name: a-delete-does-not-renew-an-entry
  checker:
    retain: {m: 10s}
    rules:
    - {ops: [add], update: ["state.m.a = {'x': 1, 'y': 2}"]}
    - {ops: [remove], update: ["delete state.m.a.x"]}
    - {ops: [look], assert: "!has(state.m.a)"}
  events: |
    {"op":"add","time":1}
    {"op":"remove","time":9}
    {"op":"look","time":12}
  counts: [1, 0, 0, 0]
- name: a-deadline-that-may-have-held-is-not-missed-but-one-with-no-state-yet-is
  checker:
    key: "session"
    rules:
    - {ops: [put], update: ["state.value = args.value"]}
    - {ops: [want], assert: "state.value == args.value", within: 5s}
  events: |
    {"op":"want","args":{"value":1},"session":"a","time":1}
    {"op":"want","args":{"value":1},"session":"b","time":1}
    {"op":"put","args":{"value":1},"session":"a","outcome":"unknown","time":2}
    {"op":"put","args":{"value":2},"session":"a","time":3}
    {"op":"put","args":{"value":2},"session":"b","time":3}
    {"op":"tick","time":9}
  counts: [0, 1, 1, 0]
- name: a-broken-line-may-be-as-late-as-the-event-after-it
  checker:
    afterGap: Reset
    rules:
    - {ops: [request], update: ["state.asked = true"]}
    - {ops: [reply], assert: "has(state.asked)"}
  events: |
    {"op":"tick","time":1}
    {"op":"request","time":99
    {"op":"reply","time":100}
  counts: [0, 0, 1, 0]
- name: lines-before-the-first-time-take-that-time
  checker: *deadline
  events: |
    {"op":"request","args":{"id":1,"within":"2s"}}
    {"op":"reply","args":{"id":1},"time":1700000000}
  counts: [1, 0, 0, 0]
- name: a-completion-whose-start-was-lost-is-no-error
  checker:
    rules: [{ops: [get], assert: "args.key == result.key"}]
  events: |
    {"op":"tick","seq":1}
    {"op":"get","id":1,"result":{"key":"a"},"seq":3}
  counts: [0, 0, 1, 0]
- name: a-late-exit-withdraws-what-took-its-session-for-alive
  checker: &liveness
    rules:
    - {ops: [use], assert: "alive(args.who) == args.alive"}
  events: |
    {"op":"tick","session":"w","time":1}
    {"op":"use","args":{"who":"w","alive":false},"time":3}
    {"op":"tick","time":4}
    {"op":"telltale.exit","session":"w","time":2}
  counts: [0, 0, 1, 0]
- name: liveness-is-unknown-to-a-late-event-and-after-a-gap
  checker: *liveness
  events: |
    {"op":"telltale.exit","session":"w","time":5}
    {"op":"tick","time":6}
    {"op":"use","args":{"who":"w","alive":true},"time":2}
    {"op":"tick","time":7}
    not an event
    {"op":"use","args":{"who":"w","alive":true},"time":8}
  counts: [0, 0, 2, 0]
- name: an-exit-at-the-very-time-of-a-linearizable-check-may-have-come-after-it
  checker:
    order: Linearizable
    rules:
    - {ops: [use], assert: "alive(args.who)"}
  events: |
    {"op":"tick","session":"w"}
    {"op":"use","args":{"who":"w"}}
    {"op":"telltale.exit","session":"w"}
  counts: [0, 0, 1, 0]
- name: a-time-out-explains-what-was-read-while-it-ran
  checker: *register
  events: |
    {"op":"put","args":{"key":"a","value":1},"time":1}
    {"op":"get","args":{"key":"a"},"result":{"value":2},"time":3}
    {"op":"put","args":{"key":"a","value":2},"outcome":"unknown","start":2,"end":7}
  counts: [1, 0, 0, 0]
- name: a-linearizable-message-shows-what-every-order-left
  checker: &linear
    order: Linearizable
    key: "args.key"
    events: {maxUnknown: 20s}
    rules:
    - {ops: [put], update: ["state.value = args.value"]}
    - {ops: [try], onUnknown: Skip, update: ["state.value = args.value"]}
    - {ops: [cas], assert: "state.value == args.from", update: ["state.value = args.to"]}
    - {ops: [get], assert: "result.value == state.value"}
    - {ops: [peek], staleness: 2s, assert: "result.value == state.value"}
  events: |
    {"op":"put","args":{"key":"a","value":1},"start":1,"end":3}
    {"op":"put","args":{"key":"a","value":2},"start":2,"end":4}
    {"op":"get","args":{"key":"a"},"result":{"value":3},"time":5}
  counts: [0, 1, 0, 0]
  message: '`result.value == state.value` is false in every order: result.value = 3, state.value = 1 or 2'
- name: one-fault-is-one-violation-until-the-key-is-set-again
  checker: *linear
  events: |
    {"op":"put","args":{"key":"a","value":1},"time":1}
    {"op":"get","args":{"key":"a"},"result":{"value":9},"time":2}
    {"op":"get","args":{"key":"a"},"result":{"value":9},"time":3}
    {"op":"put","args":{"key":"a","value":2},"time":4}
    {"op":"get","args":{"key":"a"},"result":{"value":2},"time":5}
  counts: [1, 1, 1, 0]
- name: a-skipped-time-out-never-takes-effect
  checker: *linear
  events: |
    {"op":"put","args":{"key":"a","value":1},"time":1}
    {"op":"try","args":{"key":"a","value":2},"outcome":"unknown","start":2,"end":3}
    {"op":"get","args":{"key":"a"},"result":{"value":2},"time":4}
  counts: [0, 1, 0, 0]
- name: a-time-out-takes-effect-within-max-unknown-of-its-start-or-never
  checker: *linear
  events: |
    {"op":"put","args":{"key":"a","value":1},"time":1}
    {"op":"put","args":{"key":"b","value":1},"time":1}
    {"op":"put","args":{"key":"a","value":2},"outcome":"unknown","start":2,"end":5}
    {"op":"put","args":{"key":"b","value":2},"outcome":"unknown","start":2,"end":5}
    {"op":"get","args":{"key":"a"},"result":{"value":1},"time":21}
    {"op":"get","args":{"key":"b"},"result":{"value":1},"time":23}
    {"op":"get","args":{"key":"a"},"result":{"value":2},"time":30}
    {"op":"get","args":{"key":"b"},"result":{"value":2},"time":30}
  counts: [3, 1, 0, 0]
- name: the-assert-of-a-time-out-is-a-condition-and-no-check
  checker: *linear
  events: |
    {"op":"put","args":{"key":"a","value":1},"time":1}
    {"op":"cas","args":{"key":"a","from":5,"to":2},"outcome":"unknown","start":2,"end":3}
    {"op":"get","args":{"key":"a"},"result":{"value":2},"time":4}
  counts: [0, 1, 0, 0]
- name: a-stale-read-past-its-bound
  checker: *linear
  events: |
    {"op":"put","args":{"key":"a","value":1},"time":1}
    {"op":"put","args":{"key":"a","value":2},"time":2}
    {"op":"peek","args":{"key":"a"},"result":{"value":1},"time":4}
    {"op":"peek","args":{"key":"a"},"result":{"value":1},"time":4.1}
  counts: [1, 1, 0, 0]
- name: an-operation-longer-than-max-duration-withdraws-what-it-explains
  checker: *linear
  events: |
    {"op":"put","args":{"key":"a","value":1},"time":1}
    {"op":"get","args":{"key":"a"},"result":{"value":2},"time":3}
    {"op":"tick","time":20}
    {"op":"put","args":{"key":"a","value":2},"start":2,"end":21}
  counts: [0, 0, 1, 0]
- name: without-times-an-operation-runs-from-its-started-to-its-completion
  checker: *linear
  events: |
    {"op":"put","args":{"key":"a","value":1}}
    {"op":"put","args":{"key":"a","value":2},"id":1,"outcome":"started"}
    {"op":"get","args":{"key":"a"},"result":{"value":2}}
    {"op":"put","id":1}
    {"op":"get","args":{"key":"a"},"result":{"value":1}}
  counts: [1, 1, 0, 0]
- name: a-completion-whose-started-was-lost-may-have-begun-in-the-gap
  checker: *linear
  events: |
    {"op":"put","args":{"key":"a","value":2},"id":1,"outcome":"star
    {"op":"tick","time":1}
    {"op":"put","args":{"key":"a","value":1},"time":2}
    {"op":"get","args":{"key":"a"},"result":{"value":2},"time":3}
    {"op":"put","args":{"key":"a","value":2},"id":1,"time":4}
  counts: [1, 0, 0, 0]
- name: arguments-that-were-lost-are-unknown-and-no-error
  checker:
    order: Linearizable
    rules: [{ops: [put], assert: "args.value > 0"}]
  events: |
    {"op":"put","args":{"value":2},"id":1,"outcome":"star
    {"op":"tick","time":1}
    {"op":"put","id":1,"start":2,"end":3}
  counts: [0, 0, 1, 0]
- name: a-lost-write-may-overlap-one-that-starts-as-the-gap-ends
  checker: *linear
  events: |
    {"op":"put","args":{"key":"a","value":2},"start":1,"end":2,"sess
    {"op":"tick","time":2}
    {"op":"put","args":{"key":"a","value":1},"start":2,"end":3}
    {"op":"get","args":{"key":"a"},"result":{"value":2},"time":4}
  counts: [0, 0, 1, 0]
- name: an-operation-that-was-open-in-a-gap-is-over-once-it-completes
  checker: *linear
  events: |
    {"op":"put","args":{"key":"a","value":2},"id":1,"outcome":"started","time":1}
    {"op":"broken
    {"op":"tick","time":2}
    {"op":"put","id":1,"time":3}
    {"op":"put","args":{"key":"a","value":1},"time":4}
    {"op":"get","args":{"key":"a"},"result":{"value":2},"time":5}
  counts: [0, 1, 0, 0]
- name: an-event-out-of-order-does-not-end-the-gap-of-a-broken-line
  checker: *register
  events: |
    {"op":"tick","time":1.05}
    {"op":"put","args":{"key":"a","value":2},"time":1.06,"sess
    {"op":"put","args":{"key":"a","value":1},"time":1.01}
    {"op":"get","args":{"key":"a"},"result":{"value":2},"time":2}
  counts: [0, 0, 1, 0]
- name: a-time-that-is-compared-with-text-is-an-error-and-no-violation
  checker:
    rules: [{assert: "end == args.at"}]
  events: |
    {"op":"a","args":{"at":"1970-01-01T00:00:01Z"},"time":1}
  counts: [0, 0, 0, 1]
