apiVersion: telltale.dev/v1alpha1
kind: CheckerBundle
metadata: {name: nats}
spec:
  workload:
    selector: {matchLabels: {app: nats-client}}
  params:
    # The examples use the name `example`, which is always checked, so that they hold whatever is set here.
    # Only streams whose names start with this are checked.
    prefix: "''"
    # For how long the application counts on an id being stored once. This is JetStream's default.
    duplicateWindow: "duration('2m')"
    # How far the servers' clocks may differ from the pods'.
    slack: "duration('1s')"
  events: {maxDelay: 1s}
  checkers:
  - name: one-id-one-message
    description: >-
      A message id is stored once, however often it is published within the duplicate window. If this fails, compare
      the stream's duplicate_window with params.duplicateWindow: https://docs.nats.io/learn/jetstream/publishing
    severity: Critical
    scope: Workload
    key: "[args.?cluster.orValue(''), item, op == 'publish' ? args.id : result.id]"
    afterGap: Reset
    warmup: 0s
    # Keep this above duplicateWindow.
    retain: {first: 3m}
    rules:
    - ops: [publish, deliver]
      onUnknown: Skip
      each: &identified >-
        (op == 'publish' ? has(args.id) : has(result.id))
        ? [result.?stream.or(args.?stream).value()]
        .filter(name, name.startsWith(params.prefix) || name == 'example') : []
      if: >-
        has(state.first)
        && [result.?stored.optMap(at, timestamp(at)).orValue(end), state.first.to].max()
        - [result.?stored.optMap(at, timestamp(at)).orValue(start), state.first.from].min()
        < params.duplicateWindow - params.slack
      # A slow answer may name the id's message from the window before.
      assert: "result.seq == state.first.seq || result.?duplicate.orValue(false) && result.seq < state.first.seq"
      messageExpression: >-
        'one id is stored in ' + item + ' at both ' + string(state.first.seq) + ' and ' + string(result.seq)
    # The answer to a duplicate does not tell when the window began.
    - ops: [publish, deliver]
      onUnknown: Skip
      each: *identified
      if: >-
        (op == 'publish' ? !result.duplicate : has(result.stored)) && (!has(state.first) || result.seq > state.first.seq)
      let: ["stored = result.?stored.optMap(at, timestamp(at))"]
      update: ["state.first = {'seq': result.seq, 'from': stored.orValue(start), 'to': stored.orValue(end)}"]
    examples:
    - name: retried-and-then-reused-after-the-window
      expect: Pass
      events: |
        {"op":"publish","args":{"id":"a"},"result":{"stream":"example","seq":1,"duplicate":false},"time":1}
        {"op":"publish","args":{"id":"a"},"result":{"stream":"example","seq":1,"duplicate":true},"time":1.1}
        {"op":"publish","args":{"id":"a"},"result":{"stream":"example","seq":2,"duplicate":false},"time":9000000}
    - name: retry-is-stored-again
      expect: Violation
      events: |
        {"op":"publish","args":{"id":"a"},"result":{"stream":"example","seq":1,"duplicate":false},"time":1}
        {"op":"publish","args":{"id":"a"},"result":{"stream":"example","seq":2,"duplicate":false},"time":1.1}
    - name: timed-out-publish-was-stored-too
      expect: Violation
      events: |
        {"op":"publish","args":{"id":"a"},"outcome":"unknown","start":1,"end":1.05}
        {"op":"publish","args":{"id":"a"},"result":{"stream":"example","seq":2,"duplicate":false},"time":1.1}
        {"op":"deliver","args":{"stream":"example"},"result":{"id":"a","seq":1,"stored":"1970-01-01T00:00:01Z"},"time":4}

  - name: a-sequence-holds-one-message
    description: >-
      The sequence number in a publish's acknowledgement is that message's for good. If it holds another, the first
      was lost: https://docs.nats.io/learn/jetstream/publishing
    severity: Critical
    scope: Workload
    key: "[args.?cluster.orValue(''), item, result.seq]"
    afterGap: Reset
    warmup: 0s
    retain: {message: 5m}
    rules:
    - name: reused
      ops: [publish]
      onUnknown: Skip
      each: &stored >-
        !result.duplicate ? [result.?stream.or(args.?stream).value()]
        .filter(name, name.startsWith(params.prefix) || name == 'example') : []
      assert: "!has(state.message)"
      messageExpression: "item + ' acknowledged two messages as number ' + string(result.seq)"
      update: ["state.message = {'digest': args.?digest.orValue(null), 'sent': start}"]
    - name: replaced
      ops: [deliver]
      each: >-
        has(result.digest) && (args.stream.startsWith(params.prefix) || args.stream == 'example')
        ? [args.stream] : []
      # One that was stored earlier still is from a stream of the same name that has since been deleted.
      if: >-
        has(state.message) && state.message.digest != null
        && timestamp(result.stored) + params.slack >= state.message.sent
      assert: "result.digest == state.message.digest"
      messageExpression: "'number ' + string(result.seq) + ' of ' + item + ' is not the message that was published'"
    examples:
    - name: delivered-as-published
      expect: Pass
      events: |
        {"op":"publish","args":{"digest":"x"},"result":{"stream":"example","seq":1,"duplicate":false},"time":1}
        {"op":"deliver","args":{"stream":"example"},"result":{"seq":1,"digest":"x","stored":"1970-01-01T00:00:01Z"},"time":2}
    - name: number-is-given-again
      expect: Violation
      events: |
        {"op":"publish","args":{"digest":"x"},"result":{"stream":"example","seq":1,"duplicate":false},"time":1}
        {"op":"publish","args":{"digest":"y"},"result":{"stream":"example","seq":1,"duplicate":false},"time":2}
    - name: another-message-is-delivered
      expect: Violation
      events: |
        {"op":"publish","args":{"digest":"x"},"result":{"stream":"example","seq":1,"duplicate":false},"time":1}
        {"op":"deliver","args":{"stream":"example"},"result":{"seq":1,"digest":"y","stored":"1970-01-01T00:00:02Z"},"time":2}

  - name: consumers-skip-no-message
    description: >-
      A consumer is given every acknowledged message that its filter matches, at least once, unless the stream's limits
      remove it first: https://docs.nats.io/learn/jetstream/reading-back
    severity: Critical
    scope: Workload
    afterGap: Reset
    warmup: 0s
    retain: {subject: 5m, deleted: 5m}
    rules:
    - ops: [publish]
      onUnknown: Skip
      each: *stored
      key: "[args.?cluster.orValue(''), item, result.seq]"
      if: "has(args.subject)"
      update: ["state.subject = args.subject"]
    - ops: [delete]
      key: "[args.?cluster.orValue(''), args.stream, args.seq]"
      update: ["state.deleted = true"]
    - ops: [deliver]
      each: >-
        has(result.skipped) && (args.stream.startsWith(params.prefix) || args.stream == 'example')
        ? result.skipped + [result.seq] : []
      key: "[args.?cluster.orValue(''), args.stream, item]"
      if: >-
        has(state.subject) && !has(state.deleted) && (item == result.seq || args.filters.exists(filter,
          (filter.endsWith('>') || size(filter.split('.')) == size(state.subject.split('.')))
          && filter.split('.').all(i, token,
            i < size(state.subject.split('.')) && token in ['>', '*', state.subject.split('.')[i]])))
      assert: "item == result.seq"
      messageExpression: "args.consumer + ' passed over number ' + string(item) + ' of ' + args.stream"
    examples:
    - name: filtered-out
      expect: Pass
      events: |
        {"op":"publish","args":{"subject":"a.old.1"},"result":{"stream":"example","seq":2,"duplicate":false},"time":1}
        {"op":"publish","args":{"subject":"a.new"},"result":{"stream":"example","seq":3,"duplicate":false},"time":2}
        {"op":"deliver","args":{"stream":"example","consumer":"c","filters":["a.*"]},"result":{"seq":3,"skipped":[2]},"time":3}
    - name: lost
      expect: Violation
      events: |
        {"op":"publish","args":{"subject":"a.old.1"},"result":{"stream":"example","seq":2,"duplicate":false},"time":1}
        {"op":"deliver","args":{"stream":"example","consumer":"c","filters":["a.>"]},"result":{"seq":3,"skipped":[2]},"time":3}

  - name: publishes-are-stored-in-order
    description: >-
      A publish that begins after another was acknowledged gets a higher sequence number. If not, the stream has lost
      its tail: https://docs.nats.io/learn/jetstream/publishing
    severity: Critical
    # One clock tells which came first, so each pod has its own key. The scope lets it hear that another deleted the stream.
    scope: Workload
    key: "[args.?cluster.orValue(''), item, node]"
    afterGap: Reset
    warmup: 0s
    retain: {highest: 1h}
    rules:
    - ops: [publish]
      onUnknown: Skip
      each: *stored
      if: "has(state.highest) && start > state.highest.at"
      assert: "result.seq > state.highest.seq"
      messageExpression: "item + ' went back from ' + string(state.highest.seq) + ' to ' + string(result.seq)"
    - ops: [publish]
      onUnknown: Skip
      each: *stored
      if: "!has(state.highest) || start > state.highest.at || result.seq > state.highest.seq"
      update: ["state.highest = {'seq': result.seq, 'at': end}"]
    examples:
    - name: overlapping-publishes
      expect: Pass
      events: |
        {"op":"publish","result":{"stream":"example","seq":8,"duplicate":false},"start":2,"end":3}
        {"op":"publish","result":{"stream":"example","seq":7,"duplicate":false},"start":1,"end":4}
        {"op":"publish","result":{"stream":"example","seq":9,"duplicate":false},"start":5,"end":6}
    - name: stream-goes-back
      expect: Violation
      events: |
        {"op":"publish","result":{"stream":"example","seq":8,"duplicate":false},"time":1}
        {"op":"publish","result":{"stream":"example","seq":5,"duplicate":false},"time":2}

  - name: deliveries-are-in-order
    description: >-
      A consumer is given messages in the stream's order, and each once, apart from redeliveries:
      https://docs.nats.io/learn/jetstream/ordered-consumer
    rules:
    - ops: [deliver]
      if: "has(result.after) && (args.stream.startsWith(params.prefix) || args.stream == 'example')"
      assert: "result.seq > result.after"
      messageExpression: >-
        args.consumer + ' was given number ' + string(result.seq) + ' of ' + args.stream + ' after ' + string(result.after)
    examples:
    - name: in-order
      expect: Pass
      events: |
        {"op":"deliver","args":{"stream":"example","consumer":"c"},"result":{"seq":5,"after":4},"time":1}
    - name: given-twice
      expect: Violation
      events: |
        {"op":"deliver","args":{"stream":"example","consumer":"c"},"result":{"seq":5,"after":5},"time":1}
