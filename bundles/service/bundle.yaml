apiVersion: telltale.dev/v1alpha1
kind: CheckerBundle
metadata: {name: service}
spec:
  workload:
    selector: {matchLabels: {app: service}}
  params:
    # Names are checked if they start with a prefix, and with nothing in exclude. Each is a string or a list.
    prefix: "''"
    exclude: "[]"
    # Heartbeats that every pod must have, such as "['scheduler']", and how soon after a start or an exit.
    required: "[]"
    startWithin: "duration('2m')"
  functions:
    "listOf(x)": "type(x) == list ? x : [x]"
    "startsWithAny(name, starts)": "listOf(starts).exists(p, name.startsWith(p))"
    "checked(name)": "startsWithAny(name, params.prefix) && !startsWithAny(name, params.exclude)"
  events: {maxDelay: 1s, maxUnknown: 2m}
  checkers:
  - name: one-key-one-response
    description: >-
      Requests with one idempotency key get the response of the first that completed, as in
      https://datatracker.ietf.org/doc/draft-ietf-httpapi-idempotency-key-header/
    severity: Critical
    scope: Workload
    if: "checked(args.name)"
    key: "[args.name, args.key]"
    afterGap: Keep
    # Keep this below the time for which the service remembers a key.
    retain: {response: 10m}
    rules:
    - ops: [request]
      if: "has(state.response)"
      assert: "result.response == state.response"
      messageExpression: "args.name + ' gave two different responses for one idempotency key'"
    - ops: [request]
      onUnknown: Skip
      if: "!has(state.response)"
      update: ["state.response = result.response"]
    examples:
    - name: retried
      params: {prefix: "''", exclude: "[]"}
      expect: Pass
      events: |
        {"op":"request","args":{"name":"pay","key":"k"},"outcome":"unknown","time":1}
        {"op":"request","args":{"name":"pay","key":"k"},"result":{"response":"x"},"time":2}
        {"op":"request","args":{"name":"pay","key":"k"},"result":{"response":"x"},"time":3}
    - name: answered-anew
      params: {prefix: "''", exclude: "[]"}
      expect: Violation
      events: |
        {"op":"request","args":{"name":"pay","key":"k"},"result":{"response":"x"},"time":1}
        {"op":"request","args":{"name":"pay","key":"k"},"result":{"response":"y"},"time":2}

  - name: effects-happen-at-most-once
    description: >-
      An effect, such as a charge or an email, happens at most once for its key, however often it is asked for, as in
      https://docs.stripe.com/api/idempotent_requests
    severity: Critical
    scope: Workload
    if: "checked(args.name)"
    key: "[args.name, args.key]"
    afterGap: Keep
    retain: {node: 10m}
    rules:
    - ops: [effect]
      onUnknown: Skip
      assert: "!has(state.node)"
      messageExpression: "args.name + ' happened twice for one key; the first time was on ' + state.node"
      update: ["state.node = node"]
    examples:
    - name: done-after-a-failure
      params: {prefix: "''", exclude: "[]"}
      expect: Pass
      events: |
        {"op":"effect","args":{"name":"charge","key":"k"},"outcome":"fail","time":1}
        {"op":"effect","args":{"name":"charge","key":"k"},"time":2}
    - name: done-twice
      params: {prefix: "''", exclude: "[]"}
      expect: Violation
      events: |
        {"op":"effect","args":{"name":"charge","key":"k"},"time":1}
        {"op":"effect","args":{"name":"charge","key":"k"},"time":2}

  - name: totals-are-conserved
    description: >-
      A total changes only by what is put in or taken out. Transfers within it change nothing, as in Jepsen's bank
      test: https://jepsen-io.github.io/jepsen/jepsen.tests.bank.html
    severity: Critical
    scope: Workload
    order: Linearizable
    key: "args.name"
    keys: "checked(key)"
    # A total may be audited rarely, so it is kept for as long as there is room.
    memoryLimit: 32Mi
    rules:
    - ops: [adjust]
      update: ["state.total = state.total + args.amount"]
    - ops: [audit]
      onUnknown: Skip
      assert: "result.total == state.total"
      messageExpression: "args.name + ' adds up to ' + string(result.total) + ', and not ' + string(state.total)"
      update: ["state.total = result.total"]
    examples:
    - name: a-deposit-and-a-timed-out-withdrawal
      params: {prefix: "''", exclude: "[]"}
      expect: Pass
      events: |
        {"op":"audit","args":{"name":"bank"},"result":{"total":100},"time":1}
        {"op":"adjust","args":{"name":"bank","amount":5},"start":2,"end":4}
        {"op":"adjust","args":{"name":"bank","amount":-20},"outcome":"unknown","start":3,"end":5}
        {"op":"audit","args":{"name":"bank"},"result":{"total":105},"time":6}
        {"op":"audit","args":{"name":"bank"},"result":{"total":85},"time":7}
    - name: half-a-transfer
      params: {prefix: "''", exclude: "[]"}
      expect: Violation
      events: |
        {"op":"audit","args":{"name":"bank"},"result":{"total":100},"time":1}
        {"op":"audit","args":{"name":"bank"},"result":{"total":93},"time":2}

  - name: heartbeats-go-on
    description: >-
      A loop that has sent a heartbeat sends the next in the time that it named, unless it stops on purpose or its
      process ends, as with systemd's watchdog:
      https://www.freedesktop.org/software/systemd/man/249/sd_watchdog_enabled.html
    scope: Pod
    key: "args.name"
    keys: "checked(key) || key in params.required"
    afterGap: Reset
    warmup: 0s
    # The last beat of each session. A longer silence than this cannot be checked.
    retain: {last: 25h}
    rules:
    - {ops: [beat], update: ["state.last[session] = end"]}
    - {ops: [stop], update: ["delete state.last[session]"]}
    - name: next
      ops: [beat]
      assert: "!(session in state.last) || state.last[session] > end || !alive(session)"
      withinExpression: "duration(string(args.within) + 'ms')"
      messageExpression: "args.name + ' sent no heartbeat for ' + string(args.within) + ' ms'"
    - name: required
      ops: [telltale.start, telltale.exit]
      each: "params.required"
      key: "item"
      assert: "has(state.last) && state.last.exists(sender, state.last[sender] > end)"
      withinExpression: "params.startWithin"
      messageExpression: "item + ' is not running'"
    examples:
    - name: beats-and-stops
      params: {prefix: "''", exclude: "[]"}
      expect: Pass
      events: |
        {"op":"beat","args":{"name":"sweeper","within":200},"time":1}
        {"op":"beat","args":{"name":"sweeper","within":200},"time":1.1}
        {"op":"stop","args":{"name":"sweeper"},"time":1.2}
        {"op":"tick","time":2}
    - name: hangs
      params: {prefix: "''", exclude: "[]"}
      expect: Violation
      events: |
        {"op":"beat","args":{"name":"sweeper","within":200},"time":1}
        {"op":"tick","time":2}
    - name: never-starts
      params: {required: "['scheduler']", startWithin: "duration('1m')"}
      expect: Violation
      events: |
        {"op":"tick","time":1}
        {"op":"tick","time":100}
