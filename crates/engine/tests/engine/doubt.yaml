# In the form of conformance.yaml. `counts` are passed, violations, inconclusive and errors.
- name: what-was-seen-stays-seen
  checker:
    key: "args.key"
    afterGap: Keep
    rules: [{ops: [charge], assert: "!has(state.charged)", update: ["state.charged = true"]}]
  events: |
    {"op":"charge","args":{"key":"a"},"time":1,"seq":1}
    {"op":"charge","args":{"key":"b"},"time":2,"seq":3}
    {"op":"charge","args":{"key":"a"},"time":3,"seq":4}
    {"op":"char
    {"op":"tick","time":30,"seq":6}
    {"op":"charge","args":{"key":"b"},"time":4,"session":"late"}
  counts: [2, 2, 0, 0]
- name: a-gap-still-ends-the-deadlines-of-a-checker-that-keeps-its-state
  checker:
    afterGap: Keep
    rules:
    - {ops: [reply], update: ["state.replied = true"]}
    - {ops: [ask], assert: "has(state.replied)", within: 2s}
  events: |
    {"op":"ask","time":1,"seq":1}
    {"op":"tick","time":2,"seq":3}
    {"op":"tick","time":9,"seq":4}
  counts: [0, 0, 1, 0]
- name: a-range-delete-changes-only-what-it-names
  checker: &store
    key: "args.key"
    rules:
    - {ops: [put], update: ["state.value = args.value"]}
    - {ops: [clear], keys: "key.startsWith(args.prefix)", update: ["state.value = null"]}
    - {ops: [script], each: "args.prefixes", keys: "key.startsWith(item)", update: ["forget state.value"]}
    - {ops: [get], assert: "result.value == state.?value.orValue(null)"}
  events: &cleared |
    {"op":"put","args":{"key":"a1","value":1},"time":1}
    {"op":"put","args":{"key":"b1","value":1},"time":2}
    {"op":"clear","args":{"prefix":"a"},"time":3}
    {"op":"get","args":{"key":"a1"},"result":{"value":null},"time":4}
    {"op":"get","args":{"key":"a1"},"result":{"value":1},"time":5}
    {"op":"get","args":{"key":"b1"},"result":{"value":null},"time":6}
  counts: [1, 2, 0, 0]
- name: so-it-does-in-a-linearizable-checker
  checker: &linearizable {<<: *store, order: Linearizable}
  events: *cleared
  counts: [1, 2, 0, 0]
- name: a-script-forgets-what-it-names-also-of-keys-that-were-never-seen
  checker: *store
  events: &scripted |
    {"op":"put","args":{"key":"a1","value":1},"time":1}
    {"op":"put","args":{"key":"b1","value":1},"time":2}
    {"op":"script","args":{"prefixes":["a","c"]},"time":3}
    {"op":"script","args":{"prefixes":[]},"time":3.5}
    {"op":"get","args":{"key":"a1"},"result":{"value":5},"time":4}
    {"op":"get","args":{"key":"c1"},"result":{"value":5},"time":5}
    {"op":"get","args":{"key":"b1"},"result":{"value":5},"time":6}
    {"op":"get","args":{"key":"d1"},"result":{"value":5},"time":7}
  counts: [0, 2, 2, 0]
- name: so-a-script-does-in-a-linearizable-checker
  checker: *linearizable
  events: *scripted
  counts: [0, 2, 2, 0]
- name: a-bulk-write-overlaps-as-any-other
  checker: *store
  events: &overlapped |
    {"op":"put","args":{"key":"a1","value":1},"start":1,"end":2}
    {"op":"get","args":{"key":"a1"},"result":{"value":null},"start":4,"end":5}
    {"op":"clear","args":{"prefix":"a"},"start":3,"end":7}
    {"op":"put","args":{"key":"a2","value":1},"start":6,"end":8}
    {"op":"get","args":{"key":"a2"},"result":{"value":null},"start":9,"end":10}
  counts: [1, 0, 1, 0]
- name: so-a-bulk-write-does-in-a-linearizable-checker
  checker: *linearizable
  events: *overlapped
  counts: [1, 0, 1, 0]
- name: a-bulk-write-that-timed-out-may-land-on-keys-that-are-written-later
  checker: *store
  events: &timed-out |
    {"op":"clear","args":{"prefix":"a"},"start":1,"end":2,"outcome":"unknown"}
    {"op":"put","args":{"key":"a1","value":1},"time":3}
    {"op":"put","args":{"key":"b1","value":1},"time":4}
    {"op":"get","args":{"key":"a1"},"result":{"value":null},"time":5}
    {"op":"get","args":{"key":"b1"},"result":{"value":null},"time":6}
  counts: [0, 1, 1, 0]
- name: so-it-may-in-a-linearizable-checker
  checker: *linearizable
  events: *timed-out
  counts: [0, 1, 1, 0]
- name: a-bulk-write-reaches-keys-that-have-no-state-whatever-after-gap-is
  checker:
    key: "args.key"
    afterGap: Keep
    rules:
    - {ops: [grant], keys: "key.startsWith(args.prefix)", update: ["state.granted = true"]}
    - {ops: [import], keys: "key.startsWith(args.prefix)", update: ["forget state.granted"]}
    - {ops: [use], assert: "has(state.granted)"}
  events: |
    {"op":"grant","args":{"prefix":"a"},"time":1}
    {"op":"import","args":{"prefix":"b"},"time":2}
    {"op":"use","args":{"key":"a1"},"time":3}
    {"op":"use","args":{"key":"b1"},"time":4}
    {"op":"use","args":{"key":"c1"},"time":5}
  counts: [1, 1, 1, 0]
- name: of-two-bulk-writes-that-overlap-either-may-be-the-last
  checker: *linearizable
  events: |
    {"op":"script","args":{"prefixes":["a"]},"start":2,"end":3}
    {"op":"clear","args":{"prefix":"a"},"start":1,"end":4}
    {"op":"get","args":{"key":"a1"},"result":{"value":5},"time":50}
  counts: [0, 0, 1, 0]
- name: a-pipeline-keeps-its-order
  checker: *linearizable
  events: |
    {"op":"put","args":{"key":"a","value":1},"id":1,"session":"s","pipelined":true,"start":1,"end":2}
    {"op":"put","args":{"key":"a","value":2},"id":2,"session":"s","pipelined":true,"start":1,"end":2}
    {"op":"get","args":{"key":"a"},"result":{"value":1},"time":3}
    {"op":"put","args":{"key":"b","value":1},"id":3,"session":"s","pipelined":false,"start":4,"end":5}
    {"op":"put","args":{"key":"b","value":2},"id":4,"session":"s","pipelined":false,"start":4,"end":5}
    {"op":"get","args":{"key":"b"},"result":{"value":1},"time":6}
  counts: [1, 1, 0, 0]
- name: writes-that-change-nothing-are-not-tried-in-every-order
  checker:
    order: Linearizable
    rules:
    - {ops: [grant], update: ["state.holder = 'a'", "state.renewed = true"]}
    - {ops: [renew], assert: "state.holder == 'a' && state.renewed", update: ["state.renewed = state.holder != ''"]}
  events: |
    {"op":"grant","time":1}
    {"op":"renew","start":2,"end":3}
    {"op":"renew","start":2,"end":3}
    {"op":"renew","start":2,"end":3}
    {"op":"renew","start":2,"end":3}
    {"op":"renew","start":2,"end":3}
    {"op":"renew","start":2,"end":3}
    {"op":"renew","start":2,"end":3}
    {"op":"renew","start":2,"end":3}
    {"op":"renew","start":2,"end":3}
    {"op":"renew","start":2,"end":3}
    {"op":"renew","start":2,"end":3}
    {"op":"renew","start":2,"end":3}
    {"op":"renew","start":2,"end":3}
    {"op":"renew","start":2,"end":3}
    {"op":"renew","start":2,"end":3}
    {"op":"renew","start":2,"end":3}
    {"op":"renew","start":2,"end":3}
    {"op":"renew","start":2,"end":3}
    {"op":"renew","start":2,"end":3}
    {"op":"renew","start":2,"end":3}
  counts: [20, 0, 0, 0]
