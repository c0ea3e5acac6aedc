# Input that is easy to misjudge. Each case is given to `telltale check`.
# `spec` joins a bundle that has only a selector; `bundle` names one in the project instead.
# `want` is `silent` (exit 0), `violation` (1) or `told` (2). Standard error must have each text in `says`.
- name: read-overlaps-a-write
  why: A correct read ends before the write that it saw.
  spec: &register
    checkers:
    - &reads
      name: reads
      key: "args.key"
      rules:
      - {ops: [put], update: ["state.value = args.value"]}
      - {ops: [get], assert: "result.value == state.value"}
  files:
    events.ndjson: |
      {"op":"put","args":{"key":"a","value":1},"start":100.000,"end":100.001,"session":"A"}
      {"op":"get","args":{"key":"a"},"result":{"value":2},"start":100.012,"end":100.013,"session":"B"}
      {"op":"put","args":{"key":"a","value":2},"start":100.010,"end":100.015,"session":"A"}
  want: silent
- name: overlap-does-not-excuse-everything
  why: No order of these gives 7, so caution must not hide it.
  spec: *register
  files:
    events.ndjson: |
      {"op":"put","args":{"key":"a","value":1},"start":100.000,"end":100.001,"session":"A"}
      {"op":"get","args":{"key":"a"},"result":{"value":7},"start":100.012,"end":100.013,"session":"B"}
      {"op":"put","args":{"key":"a","value":2},"start":100.010,"end":100.015,"session":"A"}
  want: violation
- name: timed-out-write-lands-after-the-next
  spec: *register
  files:
    events.ndjson: |
      {"op":"put","args":{"key":"a","value":2},"start":101,"end":102,"outcome":"unknown"}
      {"op":"put","args":{"key":"a","value":3},"start":103,"end":103.001}
      {"op":"get","args":{"key":"a"},"result":{"value":2},"start":104,"end":104.001}
  want: silent
- name: clocks-differ-within-the-skew
  spec: {events: {clockSkew: 5ms}, checkers: [{<<: *reads, scope: Workload}]}
  files:
    a.ndjson: |
      {"op":"put","args":{"key":"a","value":1},"start":100,"end":100.001,"node":"a"}
      {"op":"put","args":{"key":"a","value":2},"start":101,"end":101.001,"node":"a"}
    b.ndjson: |
      {"op":"get","args":{"key":"a"},"result":{"value":2},"start":100.9995,"end":100.9998,"node":"b"}
  want: silent
- name: clock-steps-back
  why: The session's `seq` shows the true order.
  spec: *register
  files:
    events.ndjson: |
      {"op":"put","args":{"key":"a","value":1},"session":"s","seq":1,"time":1798188000.100}
      {"op":"put","args":{"key":"a","value":2},"session":"s","seq":2,"time":1798188000.060}
      {"op":"get","args":{"key":"a"},"result":{"value":2},"session":"s","seq":3,"time":1798188000.300}
  want: silent
- name: double-charge-across-a-gap
  why: Both charges were seen, and no loss can undo that.
  bundle: bundles/service/bundle.yaml
  files:
    events.ndjson: |
      {"op":"effect","args":{"name":"charge","key":"order-1"},"time":1798188000,"session":"A","seq":1}
      {"op":"other","time":1798188001,"session":"A","seq":3}
      {"op":"effect","args":{"name":"charge","key":"order-1"},"time":1798188002,"session":"A","seq":4}
  want: violation
- name: doubt-in-one-entry-hides-another
  why: Row 1 is missing, whatever became of row 2.
  spec: &rows
    checkers:
    - name: rows
      initial: ["state.rows = {}"]
      rules:
      - {ops: [insert], update: ["state.rows[args.id] = true"]}
      - {ops: [scan], assert: "state.rows.all(r, r in result.rows)"}
  files:
    events.ndjson: |
      {"op":"insert","args":{"id":"x"}}
      {"op":"insert","args":{"id":"y"},"outcome":"unknown"}
      {"op":"scan","result":{"rows":["y"]}}
  want: violation
- name: redaction-turns-a-pass
  spec:
    params: {tenants: "{'acme': true}"}
    events: {redact: [args.tenant]}
    checkers: [{name: known, rules: [{ops: [login], assert: "args.tenant in params.tenants"}]}]
  files: {events.ndjson: '{"op":"login","args":{"tenant":"acme"}}'}
  want: silent
- name: text-that-looks-redacted
  spec: {checkers: [{name: short, rules: [{ops: [put], assert: "size(args.v) < 10"}]}]}
  files: {events.ndjson: '{"op":"put","args":{"v":"x redacted:0123456789abcdef0123456789abcdef"}}'}
  want: violation
- name: integers-past-64-bits
  spec: *register
  files:
    events.ndjson: |
      {"op":"put","args":{"key":1267650600228229401496703205377,"value":1}}
      {"op":"put","args":{"key":1267650600228229401496703205378,"value":2}}
      {"op":"get","args":{"key":1267650600228229401496703205377},"result":{"value":1}}
  want: silent
- name: seq-as-a-string
  why: Protobuf's JSON writes 64-bit numbers so.
  spec: *register
  files: {events.ndjson: '{"op":"put","args":{"key":"a","value":1},"seq":"1","time":"1798188000000000000"}'}
  want: silent
- name: time-under-another-name
  why: The reply is a minute late.
  spec: &answered
    checkers:
    - name: answered
      key: "args.id"
      afterGap: Reset
      rules:
      - {ops: [reply], update: ["state.replied = true"]}
      - {ops: [request], assert: "has(state.replied)", within: 2s}
  files:
    events.ndjson: |
      {"op":"request","args":{"id":1},"ts":1798188020}
      {"op":"reply","args":{"id":1},"ts":1798188080}
  want: told
  says: ["no time", "`ts`"]
- name: log-with-timestamps-in-front
  why: As `kubectl logs --timestamps` prints it.
  spec: &logged
    events:
      sources:
      - &app
        name: app
        type: File
        path: logs/app.log
        complete: true
        if: "line.msg in ['put', 'get'] && int(line.?code.orValue(200)) < 300"
        event: {op: "line.msg", args: "{'key': line.key, 'value': line.value}", result: "{'value': line.value}", end: "line.ts"}
    checkers: [*reads]
  files:
    app.log: |
      2026-12-25T08:40:00.123456789Z {"msg":"put","key":"a","value":1,"ts":1798188000}
      2026-12-25T08:40:01.123456789Z {"msg":"get","key":"a","value":2,"ts":1798188001}
  want: violation
- name: log-with-text-before-one-line
  spec: *logged
  files:
    app.log: |
      {"msg":"put","key":"a","value":1,"ts":1798188000}
      .{"msg":"put","key":"a","value":2,"ts":1798188001}
      {"msg":"get","key":"a","value":2,"ts":1798188002}
  want: told
  says: ["line 2"]
- name: log-with-nan-in-another-line
  why: Python writes NaN. No source takes the line, so it is no gap.
  spec: *logged
  files:
    app.log: |
      {"msg":"put","key":"a","value":1,"ts":1798188000}
      {"msg":"stats","ratio":NaN}
      {"msg":"get","key":"a","value":2,"ts":1798188002}
  want: violation
  says: ["no source takes 1"]
- name: error-text-is-taken-for-a-missing-field
  why: The words "has no" in a value must not make an error look like a missing field.
  spec: *logged
  files:
    app.log: |
      {"msg":"put","key":"a","value":1,"ts":1798188000}
      {"msg":"put","key":"a","value":2,"code":"reply has no code","ts":1798188001}
      {"msg":"get","key":"a","value":2,"ts":1798188002}
  want: told
  says: ["line 2"]
- name: metrics-among-the-spans
  why: A collector's file exporter writes all signals to one file.
  spec: &spans {events: {sources: [{name: spans, type: Spans, complete: true}]}, checkers: [*reads]}
  files:
    otlp.json: |
      {"resourceSpans":[{"scopeSpans":[{"spans":[{"name":"put","startTimeUnixNano":"1700000000000000000","endTimeUnixNano":"1700000001000000000","attributes":[{"key":"telltale.args","value":{"stringValue":"{\"key\":\"a\",\"value\":1}"}}]}]}]}]}
      {"resourceMetrics":[{"resource":{},"scopeMetrics":[]}]}
      {"resourceSpans":[{"scopeSpans":[{"spans":[{"name":"get","startTimeUnixNano":"1700000002000000000","endTimeUnixNano":"1700000003000000000","attributes":[{"key":"telltale.args.key","value":{"stringValue":"a"}},{"key":"telltale.result.value","value":{"intValue":"2"}}]}]}]}]}
  want: violation
- name: span-ids-in-upper-case
  spec:
    events: {sources: [{name: s, type: Spans, complete: true, event: {args: "{'me': span.spanId, 'parent': span.parentSpanId}"}}]}
    checkers:
    - name: parent
      rules:
      - {ops: [root], update: ["state.id = args.me"]}
      - {ops: [child], assert: "args.parent == state.id"}
  files:
    otlp.json: |
      {"resourceSpans":[{"scopeSpans":[{"spans":[{"spanId":"AAAA00000000000B","name":"root","startTimeUnixNano":"1700000000000000000","endTimeUnixNano":"1700000001000000000"},{"spanId":"AAAA00000000000C","parentSpanId":"AAAA00000000000B","name":"child","startTimeUnixNano":"1700000002000000000","endTimeUnixNano":"1700000003000000000"}]}]}]}
  want: silent
- name: bytes-through-a-mapping
  spec:
    events: {sources: [{name: s, type: Spans, complete: true, event: {args: "{'b': span.attributes['b']}"}}]}
    checkers: [{name: size, rules: [{ops: [x], assert: "size(args.b) == 2"}]}]
  files:
    otlp.json: |
      {"resourceSpans":[{"scopeSpans":[{"spans":[{"name":"x","startTimeUnixNano":"1700000000000000000","endTimeUnixNano":"1700000001000000000","attributes":[{"key":"b","value":{"bytesValue":"/wA="}}]}]}]}]}
  want: silent
- name: a-format-that-it-does-not-read
  spec: {events: {sources: [{name: s, type: Spans, event: {op: "span.name"}}]}, checkers: [{name: quick, rules: [{assert: "end - start < duration('1s')"}]}]}
  files:
    trace.json: |
      {"data":[{"traceID":"00000000000000000000000000000001","spans":[{"traceID":"00000000000000000000000000000001","spanID":"0000000000000003","operationName":"order","references":[],"startTime":1700000002000000,"duration":5000000,"tags":[],"logs":[],"processID":"p1"}],"processes":{"p1":{"serviceName":"shop","tags":[]}}}]}
  want: told
  says: ["Jaeger", "file exporter"]

# Values that were not captured
- name: an-object-by-its-class-name
  why: Two objects of one class are not known to be equal, or to differ.
  spec: *register
  files:
    events.ndjson: |
      {"op":"put","args":{"key":"a","value":"<Order>"}}
      {"op":"get","args":{"key":"a"},"result":{"value":"<Order>"}}
      {"op":"get","args":{"key":"a"},"result":{"value":{"id":1}}}
      {"op":"get","args":{"key":"a"},"result":{"telltale.uncaptured":"<Reply>"}}
  want: silent
  says: ["decided nothing"]
- name: an-object-that-was-not-captured-is-lost
  spec: *register
  files:
    events.ndjson: |
      {"op":"put","args":{"key":"a","value":{"telltale.uncaptured":"<Order>"}}}
      {"op":"get","args":{"key":"a"},"result":{"value":null}}
  want: violation
- name: a-key-that-was-not-captured
  spec: *register
  files:
    events.ndjson: |
      {"op":"put","args":{"key":["t","<Id>"],"value":1}}
      {"op":"get","args":{"key":["t","<Id>"]},"result":{"value":2}}
  want: silent
  says: ["could not tell their key"]
- name: a-value-that-was-not-captured-through-a-mapping
  spec: *logged
  files:
    app.log: |
      {"msg":"put","key":"a","value":["<Order>",1],"ts":1798188000}
      {"msg":"get","key":"a","value":[7,1],"ts":1798188001}
  want: silent
  says: ["decided nothing"]
- name: a-deadline-that-a-value-that-was-not-captured-may-have-met
  spec:
    checkers:
    - name: copied
      rules:
      - {ops: [copy], update: ["state.value = args.value"]}
      - {ops: [put], assert: "state.value == args.value", within: 2s}
  files:
    events.ndjson: |
      {"op":"put","args":{"value":"<Order>"},"time":100}
      {"op":"copy","args":{"value":{"id":1}},"time":100.5}
      {"op":"copy","args":{"value":null},"time":101}
      {"op":"tick","time":200}
  want: silent
- name: two-digests-differ
  spec: *register
  files:
    events.ndjson: |
      {"op":"put","args":{"key":"a","value":{"telltale.digest":"0123456789abcdef0123456789abcdef"}}}
      {"op":"get","args":{"key":"a"},"result":{"value":{"telltale.digest":"f123456789abcdef0123456789abcdef"}}}
  want: violation

# Doubt in a map
- name: a-doubtful-entry-is-no-witness
  spec: *rows
  files:
    events.ndjson: |
      {"op":"insert","args":{"id":"x"}}
      {"op":"insert","args":{"id":"y"},"outcome":"unknown"}
      {"op":"scan","result":{"rows":["x"]}}
  want: silent
- name: an-entry-set-after-a-gap-is-a-witness
  spec: *rows
  files:
    events.ndjson: |
      {"op":"insert","args":{"id":"x"},"session":"s","seq":1,"time":100}
      {"op":"insert","args":{"id":"y"},"session":"s","seq":3,"time":200}
      {"op":"scan","result":{"rows":["x"]},"session":"s","seq":4,"time":300}
  want: violation

# Logs
- name: log-of-two-pods
  spec: *logged
  files:
    pods.txt: |
      [pod/web-0/app] 2026-12-25T08:40:00.1Z listening on :80
      [pod/web-0/app] 2026-12-25T08:40:00.2Z {"msg":"put","key":"a","value":1,"ts":1798188000}
      [pod/web-1/app] 2026-12-25T08:40:01.2Z {"msg":"get","key":"a","value":2,"ts":1798188001}
  want: violation
  says: ["no `scope`", "several pods"]
- name: log-of-the-runtime
  spec: *logged
  files:
    0.log: "2026-12-25T08:40:00.1Z stdout P {\"msg\":\"put\",\"key\":\"a \n2026-12-25T08:40:00.2Z stderr F oops\n\
      2026-12-25T08:40:00.3Z stdout F b\",\"value\":1,\"ts\":1798188000}\n\
      2026-12-25T08:40:01.1Z stdout F {\"msg\":\"get\",\"key\":\"a b\",\"value\":2,\"ts\":1798188001}\n"
  want: violation
- name: log-of-the-runtime-that-ends-in-a-part
  spec: *logged
  files:
    0.log: |
      2026-12-25T08:40:00.1Z stdout F {"msg":"put","key":"a","value":1,"ts":1798188000}
      2026-12-25T08:40:01.1Z stdout P {"msg":"put","ke
  want: told
  says: ["line 2"]
- name: log-of-compose-in-colour
  spec: *logged
  files:
    up.txt: "Attaching to web-1\n\
      \e[36mweb-1  | \e[0m2026-12-25T08:40:00.1Z {\"msg\":\"put\",\"key\":\"a\",\"value\":1,\"ts\":1798188000}\r\n\
      \e[36mweb-1  | \e[0m2026-12-25T08:40:01.1Z {\"msg\":\"get\",\"key\":\"a\",\"value\":2,\"ts\":1798188001}\r\n"
  want: violation
- name: log-in-dockers-json
  spec: *logged
  files:
    3f2a-json.log: |
      {"log":"starting\n","stream":"stderr","time":"2026-12-25T08:40:00Z"}
      {"log":"{\"msg\":\"put\",\"key\":\"a\",","stream":"stdout","time":"2026-12-25T08:40:00.1Z"}
      {"log":"\"value\":1,\"ts\":1798188000}\n","stream":"stdout","time":"2026-12-25T08:40:00.1Z"}
      {"log":"{\"msg\":\"get\",\"key\":\"a\",\"value\":2,\"ts\":1798188001}\n","stream":"stdout","time":"2026-12-25T08:40:01.1Z"}
  want: violation
- name: events-behind-timestamps
  why: They take the prefix's time, so the late reply is seen.
  spec: *answered
  files:
    events.txt: |
      2026-12-25T08:40:20.1Z {"op":"request","args":{"id":1}}
      2026-12-25T08:41:20.1Z {"op":"reply","args":{"id":1}}
  want: violation
- name: text-before-the-first-object-of-a-file-with-another-name
  spec: *logged
  files:
    saved.txt: |
      INFO:root:{"msg":"put","key":"a","value":1,"ts":1798188000}
      {"msg":"get","key":"a","value":1,"ts":1798188001}
  want: told
  says: ["line 1: there is other text"]
- name: text-before-an-object-that-no-source-takes
  spec: *logged
  files:
    app.log: |
      {"msg":"put","key":"a","value":1,"ts":1798188000}
      WARN config is {"msg":"hello"}
      {"msg":"get","key":"a","value":2,"ts":1798188002}
  want: violation

# Times
- name: a-time-with-no-zone
  spec: *logged
  files: &local
    app.log: |
      {"msg":"put","key":"a","value":1,"ts":"2026-12-25 09:40:00,120"}
      {"msg":"get","key":"a","value":2,"ts":"2026-12-25T08:40:01Z"}
  want: told
  says: ["line 1", "`timeZone`"]
- name: a-zone-from-the-source
  spec: {events: {sources: [{<<: *app, timeZone: Europe/Paris}]}, checkers: [*reads]}
  files: *local
  want: violation
- name: a-zone-that-does-not-exist
  spec: {events: {sources: [{<<: *app, timeZone: Mars/Olympus}]}, checkers: [*reads]}
  files: *local
  want: told
  says: ["sources[0].timeZone"]
- name: times-in-whole-seconds
  why: Within one second, either may have come first.
  spec: *logged
  files:
    app.log: |
      {"msg":"put","key":"a","value":1,"ts":1798188000}
      {"msg":"get","key":"a","value":2,"ts":1798188001.5}
      {"msg":"put","key":"a","value":2,"ts":1798188001}
      {"msg":"get","key":"a","value":3,"ts":1798188005}
      {"msg":"put","key":"a","value":3,"ts":1798188005}
  want: silent
- name: no-time-for-retain
  why: The first id has long expired, so this is no violation.
  spec:
    checkers:
    - name: once
      retain: {seen: 1m}
      rules: [{assert: "!(args.id in state.seen)", update: ["state.seen[args.id] = true"]}]
  files:
    events.ndjson: |
      {"op":"charge","args":{"id":1},"@timestamp":"2026-12-25T08:00:00Z"}
      {"op":"charge","args":{"id":1},"@timestamp":"2026-12-25T09:00:00Z"}
  want: told
  says: ["`retain`", "`@timestamp`"]
- name: no-time-for-a-duration
  spec: {checkers: [{name: quick, rules: [{assert: "end - start < duration('1s')"}]}]}
  files: {events.ndjson: '{"op":"get"}'}
  want: told
  says: ["no time", "`start` or `end`"]
- name: a-mapping-with-no-end
  spec:
    <<: *answered
    events: {sources: [{name: app, type: File, path: logs/app.log, complete: true, event: {op: "line.msg", args: "line"}}]}
  files:
    app.log: |
      {"msg":"request","id":1,"time":1798188020}
      {"msg":"reply","id":1,"time":1798188080}
  want: told
  says: ["`time` looks like one", "`event.end`"]

# Files that give no event
- name: only-metrics
  spec: *spans
  files: {otlp.json: '{"resourceMetrics":[]}'}
  want: told
  says: ["1 request(s) of metrics", "no event was read"]
- name: only-plain-text
  spec: *logged
  files: {app.log: "starting up\nready\n"}
  want: told
  says: ["no source takes 2", "no event was read"]
- name: one-of-two-files-gives-nothing
  spec: *logged
  files: {app.log: '{"msg":"put","key":"a","value":1,"ts":1798188000}', other.log: '{"msg":"ready"}'}
  want: told
  says: ["other.log: no event was read", "several files"]
- name: a-blank-file
  spec: *register
  files: {events.ndjson: "\n"}
  want: silent
- name: a-jepsen-history
  spec: *register
  files:
    history.edn: |
      {:type :invoke, :f :write, :value 1, :process 0, :time 10}
      {:type :ok, :f :write, :value 1, :process 0, :time 20}
  want: told
  says: ["Jepsen", "EDN"]
- name: zipkin-for-a-bundle-that-reads-logs
  spec: *logged
  files: {spans.json: '[{"traceId":"1","id":"2","name":"get","timestamp":1700000002000000,"duration":5}]'}
  want: told
  says: ["Zipkin"]
- name: a-zip-archive
  spec: *register
  files: {events.zip: "PK\x03\x04\n{\"op\":\"put\",\"args\":{\"key\":1,\"value\":1}}\n"}
  want: told
  says: ["zip", "unpack"]
- name: a-file-with-no-times-beside-one-with-times
  spec: *register
  files:
    a.ndjson: |
      {"op":"put","args":{"key":"a","value":1}}
      {"op":"put","args":{"key":"a","value":2}}
    b.ndjson: |
      {"op":"get","args":{"key":"a"},"result":{"value":1},"time":100}
      {"op":"get","args":{"key":"a"},"result":{"value":1},"time":101}
  want: told
  says: ["a.ndjson", "no time", "other files"]
- name: two-files-use-the-same-operation-id
  spec: *register
  files:
    a.ndjson: |
      {"op":"put","args":{"key":"a","value":1},"time":1}
      {"op":"get","args":{"key":"a"},"id":1,"outcome":"started","time":3}
      {"op":"get","result":{"value":1},"id":1,"time":5}
    b.ndjson: |
      {"op":"put","args":{"key":"b","value":2},"time":2}
      {"op":"get","args":{"key":"b"},"id":1,"outcome":"started","time":4}
      {"op":"get","result":{"value":2},"id":1,"time":6}
  want: silent
