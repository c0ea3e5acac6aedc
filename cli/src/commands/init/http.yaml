# A starting point, for resources that are stored whole with PUT. Change `if` and `event` to fit the service.
apiVersion: telltale.dev/v1alpha1
kind: CheckerBundle
metadata: {name: http}
spec:
  workload:
    selector: {matchLabels: {app: http}}
  events:
    maxDelay: 1s
    sources:
    - name: api
      type: Wire
      protocol: HTTP
      port: 8080
      # Each path that is checked must name the same resource for every caller.
      if: "request.path.startsWith('/') && !(request.method in ['HEAD', 'OPTIONS']) && (request.method != 'GET' || size(request.query) == 0)"
      event:
        op: "request.method in ['GET', 'PUT', 'DELETE'] && size(request.query) == 0 ? request.method.lowerAscii() : 'change'"
        args: "{'key': request.path, ?'value': request.?body}"
        result: "{'found': response.status < 300, ?'value': response.?body}"
        outcome: >-
          response.status in [200, 201, 204] || response.status in [404, 410] && request.method == 'GET' ? 'ok'
          : response.status >= 400 && response.status < 500 ? 'fail' : 'unknown'
  checkers:
  - name: reads-see-the-last-write
    description: A GET has each field of the last PUT's JSON object that it shows at all, and finds nothing after a DELETE.
    severity: Critical
    scope: Workload
    order: Linearizable
    key: "args.key"
    rules:
    - {ops: [put], update: ["state.found = true", "state.fields = has(args.value) && type(args.value) == map ? args.value : {}"]}
    - {ops: [delete], update: ["state.found = false", "state.fields = {}"]}
    - {ops: [change], update: ["delete state.found", "delete state.fields"]}
    - name: found
      ops: [get]
      onUnknown: Skip
      assert: "result.found == state.found"
      messageExpression: "args.key + (result.found ? ' is there, though it was deleted' : ' is gone, though it was stored')"
    - name: fields
      ops: [get]
      onUnknown: Skip
      if: "result.found && has(result.value) && type(result.value) == map"
      assert: "state.fields.all(name, !(name in result.value) || result.value[name] == state.fields[name])"
      messageExpression: "args.key + ' does not show its last write'"
    examples:
    - name: the-service-adds-a-field
      expect: Pass
      events: |
        {"op":"put","args":{"key":"/a","value":{"price":1}},"time":1}
        {"op":"get","args":{"key":"/a"},"result":{"found":true,"value":{"id":"a","price":1}},"time":2}
        {"op":"change","args":{"key":"/a"},"time":3}
        {"op":"get","args":{"key":"/a"},"result":{"found":true,"value":{"id":"a","price":2}},"time":4}
    - name: stale-read
      expect: Violation
      events: |
        {"op":"put","args":{"key":"/a","value":{"price":1}},"time":1}
        {"op":"put","args":{"key":"/a","value":{"price":2}},"time":2}
        {"op":"get","args":{"key":"/a"},"result":{"found":true,"value":{"price":1}},"time":3}
    - name: back-from-deletion
      expect: Violation
      events: |
        {"op":"delete","args":{"key":"/a"},"time":1}
        {"op":"get","args":{"key":"/a"},"result":{"found":true},"time":2}
