# In the form of conformance.yaml. `counts` are passed, violations, inconclusive and errors.
- name: a-read-may-see-a-write-that-ends-after-it
  checker: &register
    key: "args.key"
    rules:
    - {ops: [put], update: ["state.value = args.value"]}
    - {ops: [delete], update: ["delete state.value"]}
    - {ops: [get], assert: "result.value == state.?value.orValue(null)"}
  events: |
    {"op":"put","args":{"key":"a","value":1},"start":1,"end":2}
    {"op":"get","args":{"key":"a"},"result":{"value":2},"start":4,"end":5}
    {"op":"get","args":{"key":"a"},"result":{"value":7},"start":4,"end":5}
    {"op":"put","args":{"key":"a","value":2},"start":3,"end":6}
  counts: [1, 1, 0, 0]
- name: a-read-may-miss-a-write-that-ends-before-it
  checker: *register
  events: &stale |
    {"op":"put","args":{"key":"a","value":1},"start":1,"end":2}
    {"op":"put","args":{"key":"a","value":2},"start":3,"end":5}
    {"op":"get","args":{"key":"a"},"result":{"value":1},"start":4,"end":6}
    {"op":"get","args":{"key":"a"},"result":{"value":1},"start":7,"end":8}
  counts: [1, 1, 0, 0]
- name: reported-tries-no-other-order
  checker: {<<: *register, order: Reported}
  events: *stale
  counts: [0, 2, 0, 0]
- name: a-deleted-key-is-remembered-while-a-read-may-overlap-the-delete
  checker: *register
  events: |
    {"op":"put","args":{"key":"a","value":1},"start":1,"end":2}
    {"op":"delete","args":{"key":"a"},"start":4,"end":5}
    {"op":"get","args":{"key":"a"},"result":{"value":1},"start":3,"end":6}
  counts: [1, 0, 0, 0]
- name: two-writes-that-overlap-may-end-either-way-for-good
  checker: *register
  events: |
    {"op":"put","args":{"key":"a","value":0},"start":1,"end":2}
    {"op":"put","args":{"key":"a","value":1},"start":3,"end":5}
    {"op":"put","args":{"key":"a","value":2},"start":4,"end":6}
    {"op":"get","args":{"key":"a"},"result":{"value":1},"start":9000,"end":9001}
    {"op":"get","args":{"key":"a"},"result":{"value":0},"start":9002,"end":9003}
  counts: [1, 1, 0, 0]
- name: a-reply-may-take-longer-than-max-duration
  checker: *register
  events: |
    {"op":"put","args":{"key":"a","value":1},"start":1,"end":2}
    {"op":"get","args":{"key":"a"},"result":{"value":2},"start":4,"end":5}
    {"op":"tick","time":40}
    {"op":"put","args":{"key":"a","value":2},"start":3,"end":63}
  counts: [1, 0, 0, 0]
- name: a-write-that-never-ends-may-have-taken-effect
  checker: *register
  events: |
    {"op":"put","args":{"key":"a","value":1},"start":1,"end":2}
    {"op":"put","args":{"key":"a","value":2},"time":3,"id":1,"outcome":"started"}
    {"op":"get","args":{"key":"a"},"result":{"value":2},"start":4,"end":5}
    {"op":"get","args":{"key":"a"},"result":{"value":7},"start":6,"end":7}
  counts: [1, 1, 0, 0]
- name: a-write-that-failed-excuses-nothing
  checker: *register
  events: |
    {"op":"put","args":{"key":"a","value":1},"start":1,"end":2}
    {"op":"put","args":{"key":"a","value":2},"time":3,"id":1,"outcome":"started"}
    {"op":"get","args":{"key":"a"},"result":{"value":2},"start":4,"end":5}
    {"op":"put","time":6,"id":1,"outcome":"fail"}
  counts: [0, 1, 0, 0]
- name: a-timed-out-write-lands-only-within-max-unknown
  checker: {<<: *register, events: {maxUnknown: 60s}}
  events: |
    {"op":"put","args":{"key":"a","value":2},"start":1,"end":2,"outcome":"unknown"}
    {"op":"put","args":{"key":"a","value":3},"start":3,"end":4}
    {"op":"get","args":{"key":"a"},"result":{"value":2},"start":5,"end":6}
    {"op":"get","args":{"key":"a"},"result":{"value":7},"start":7,"end":8}
    {"op":"put","args":{"key":"a","value":4},"start":100,"end":101}
    {"op":"get","args":{"key":"a"},"result":{"value":2},"start":102,"end":103}
  counts: [1, 2, 0, 0]
- name: equal-times-order-events-only-within-a-session
  checker: *register
  events: |
    {"op":"put","args":{"key":"a","value":1},"time":1,"session":"w"}
    {"op":"put","args":{"key":"a","value":2},"time":2,"session":"w"}
    {"op":"get","args":{"key":"a"},"result":{"value":1},"time":2,"session":"r"}
    {"op":"get","args":{"key":"a"},"result":{"value":1},"time":2,"session":"w"}
  counts: [1, 1, 0, 0]
- name: seq-outranks-a-clock-that-steps-back-by-seconds
  checker: *register
  events: |
    {"op":"put","args":{"key":"a","value":1},"seq":1,"time":100}
    {"op":"put","args":{"key":"a","value":2},"seq":2,"time":97}
    {"op":"get","args":{"key":"a"},"result":{"value":2},"seq":3,"time":98}
    {"op":"get","args":{"key":"a"},"result":{"value":7},"seq":4,"time":101}
  counts: [1, 1, 0, 0]
- name: seq-orders-a-sessions-instants-for-a-failure-too
  checker: *register
  events: |
    {"op":"put","args":{"key":"a","value":1},"seq":1,"time":100.1}
    {"op":"put","args":{"key":"a","value":2},"seq":2,"time":100.06}
    {"op":"get","args":{"key":"a"},"result":{"value":1},"seq":3,"time":100.3}
  counts: [0, 1, 0, 0]
- name: operations-with-no-session-overlap-where-they-touch
  checker: *register
  events: |
    {"op":"put","args":{"key":"a","value":1},"time":1}
    {"op":"get","args":{"key":"a"},"result":{"value":2},"start":2,"end":3}
    {"op":"put","args":{"key":"a","value":2},"start":3,"end":4}
  counts: [1, 0, 0, 0]
- name: a-late-write-may-follow-what-another-clock-shows-later
  checker: {<<: *register, events: {clockSkew: 200ms}}
  events: |
    {"op":"tick","time":100.2,"node":"b"}
    {"op":"put","args":{"key":"a","value":5},"time":100.05,"node":"a"}
    {"op":"put","args":{"key":"a","value":7},"time":100.21,"node":"b"}
    {"op":"get","args":{"key":"a"},"result":{"value":5},"time":101,"node":"b"}
  counts: [0, 0, 1, 0]
- name: a-timed-out-write-may-precede-what-another-clock-shows-earlier
  checker: {<<: *register, order: Reported, events: {clockSkew: 200ms}}
  events: |
    {"op":"put","args":{"key":"a","value":1},"start":1,"end":2,"node":"a"}
    {"op":"get","args":{"key":"a"},"result":{"value":2},"start":3,"end":3.9,"node":"b"}
    {"op":"put","args":{"key":"a","value":2},"outcome":"unknown","start":4,"end":5,"node":"a"}
  counts: [0, 0, 1, 0]
- name: two-that-overlap-do-not-excuse-each-other
  checker: &once
    key: "args.key"
    rules:
    - {ops: [charge], assert: "!has(state.charged)"}
    - {ops: [charge], update: ["state.charged = true"]}
  events: |
    {"op":"charge","args":{"key":"a"},"start":1,"end":3}
    {"op":"charge","args":{"key":"a"},"start":2,"end":4}
  counts: [1, 1, 0, 0]
- name: nor-when-they-end-together
  checker: *once
  events: |
    {"op":"charge","args":{"key":"a"},"start":1.5,"end":2}
    {"op":"charge","args":{"key":"a"},"start":1,"end":2}
  counts: [1, 1, 0, 0]
- name: nor-when-one-comes-late
  checker: {<<: *once, afterGap: Keep}
  events: |
    {"op":"charge","args":{"key":"a"},"time":5}
    {"op":"tick","time":7}
    {"op":"charge","args":{"key":"a"},"time":1}
  counts: [1, 1, 0, 0]
- name: nor-do-several-that-fail
  checker:
    initial: ["state.n = 0"]
    rules: [{ops: [next], assert: "result == state.n + 1", update: ["state.n = state.n + 1"]}]
  events: |
    {"op":"next","result":2,"start":1,"end":4}
    {"op":"next","result":1,"start":1,"end":5}
    {"op":"next","result":1,"start":1,"end":6}
  violated: true
- name: a-write-that-follows-the-check-may-be-needed-by-one-that-overlaps-it
  checker:
    rules:
    - {ops: [acquire], assert: "!has(state.holder)", update: ["state.holder = session"]}
    - {ops: [release], update: ["delete state.holder"]}
  events: |
    {"op":"acquire","time":1,"session":"b"}
    {"op":"acquire","time":1,"session":"a"}
    {"op":"release","time":1,"session":"a"}
  counts: [2, 0, 0, 0]
- name: a-session-may-have-gone-before-a-check-that-another-clock-shows-earlier
  checker:
    events: {clockSkew: 200ms}
    rules: [{ops: [take], assert: "!alive('holder')"}]
  events: |
    {"op":"hold","time":1,"session":"holder","node":"a"}
    {"op":"take","time":5,"node":"b"}
    {"op":"take","time":10,"node":"b"}
    {"op":"telltale.exit","time":10.05,"session":"holder","node":"a"}
  counts: [0, 1, 1, 0]
- name: a-slow-write-may-have-met-a-deadline-with-an-earlier-state
  checker:
    initial: ["state.a = false", "state.b = false"]
    rules:
    - {ops: [a], update: ["state.a = args.on"]}
    - {ops: [b], update: ["state.b = true"]}
    - {ops: [ask], assert: "state.a && state.b", within: 2s}
  events: |
    {"op":"ask","time":1}
    {"op":"a","args":{"on":true},"time":1.3}
    {"op":"a","args":{"on":false},"time":2}
    {"op":"b","start":1.1,"end":4}
  counts: [0, 0, 1, 0]
- name: a-guard-that-was-false-may-have-held
  checker:
    initial: ["state.open = false", "state.count = 0"]
    rules:
    - {ops: [open], update: ["state.open = true"]}
    - {ops: [enter], if: "state.open", update: ["state.count = state.count + 1"]}
    - {ops: [count], assert: "result == state.count"}
  events: |
    {"op":"enter","start":1,"end":3}
    {"op":"open","start":2,"end":4}
    {"op":"count","result":1,"start":5,"end":6}
  counts: [0, 0, 1, 0]
- name: a-write-that-began-in-time-may-have-met-a-deadline
  checker: &answered
    key: "args.id"
    rules:
    - {ops: [store], update: ["state.stored = true"]}
    - {ops: [take], key: "result.id", update: ["state.stored = true"]}
    - {ops: [ask], assert: "has(state.stored)", within: 2s}
  events: |
    {"op":"ask","args":{"id":1},"time":1}
    {"op":"ask","args":{"id":2},"time":1}
    {"op":"store","args":{"id":1},"start":2,"end":5}
    {"op":"store","args":{"id":2},"start":4,"end":5}
  counts: [0, 1, 1, 0]
- name: a-call-that-waits-for-its-result-meets-a-deadline-only-by-returning
  checker: *answered
  events: |
    {"op":"take","time":0,"id":1,"outcome":"started"}
    {"op":"ask","args":{"id":1},"time":1}
    {"op":"ask","args":{"id":2},"time":1}
    {"op":"take","result":{"id":2},"start":0,"end":5}
  counts: [0, 2, 0, 0]
- name: an-operation-that-hangs-does-not-excuse-itself
  checker:
    key: "id"
    rules:
    - {ops: [call], update: ["state.done = true"]}
    - {ops: [call], outcomes: [started], assert: "has(state.done)", within: 2s}
  events: |
    {"op":"call","time":1,"id":1,"outcome":"started"}
    {"op":"call","time":1,"id":2,"outcome":"started"}
    {"op":"call","time":9,"id":1}
  counts: [0, 2, 0, 0]
- name: a-deadline-that-may-never-have-begun
  checker:
    rules:
    - {ops: [watch], update: ["state.watched = true"]}
    - {ops: [notify], update: ["state.told[args.n] = true"]}
    - {ops: [put], if: "has(state.watched)", assert: "args.n in state.told", within: 2s}
  events: |
    {"op":"watch","start":1,"end":3}
    {"op":"put","args":{"n":1},"start":2,"end":4}
    {"op":"put","args":{"n":2},"start":5,"end":6}
    {"op":"tick","time":20}
  counts: [0, 1, 1, 0]
