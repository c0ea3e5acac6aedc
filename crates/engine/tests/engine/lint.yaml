# Each case is a checker. `rule` stands for its only rule, and `assert` for that rule's only field.
# It has one `error`, or exactly the warnings in `warns`, or nothing at all.

# Names
- rule: {assert: "state.valeu == args.v", update: ["state.value = args.v"]}
  error: "`state.valeu` is read but never set; did you mean `value`?"
- rules: [{assert: "state.value == args.v", update: ["state.value = 1"]}, {ops: [a], update: ["state.vlaue = 2"]}]
  warns: ["`state.vlaue` is set but never read; did you mean `value`?"]
- rule: {assert: "!(id in state.seen)", update: ["state.seen[id] = true", "delete state.sen[args.old]"]}
  warns: ["`state.sen` is deleted but never set; did you mean `seen`?"]
- rule: {assert: "state.a == args.v", update: ["state.a = 1", "state.b = 2"]}
  warns: ["`state.b` is set but never read"]
- {assert: "state.ready && args.fine", warns: ["`state.ready` is read but never set"]}
- {rule: {let: ["total = args.a"], assert: "state.total > 0"}, error: "did you mean `total`, which is a `let`?"}
- {rule: {let: ["total = args.a"], assert: "params.total > 0"}, error: "did you mean `total`, which is a `let`?"}
- {params: {most: "1"}, assert: "args.n < state.most", error: "did you mean `params.most`?"}
- {params: {most: "1"}, assert: "args.n < most", error: "unknown name `most`; did you mean `params.most`?"}
- {params: {most: "1"}, assert: "args.n < params.mots", error: "did you mean `most`?"}
- rules: [{assert: "args.n > last"}, {update: ["state.last = args.n"]}]
  error: "unknown name `last`; did you mean `state.last`?"
- {rule: {let: ["total = args.a"], assert: "totl > 0"}, error: "did you mean `total`?"}
- {rule: {let: ["x = args.a"], assert: "args.l.all(x, x > 0)"}, warns: ["let[0]: nothing in this rule reads `x`"]}
- {params: {most: "1"}, assert: "args.fine", warns: ["spec.params.most: no checker reads"]}
- params: {unit: "'ms'"}
  rule: {let: ["n = args.n"], assert: "args.fine", messageExpression: "string(n) + params.unit + state.by", update: ["state.by = op"]}

# Types that cannot work
- {assert: "1+1", error: "expected true or false, found int"}
- {assert: "args.?a", error: "ask with hasValue()"}
- {assert: "op > 3", error: "`>` does not apply to string and int"}
- {assert: "end - start < 5", error: "duration('5s')"}
- {assert: "end < start + 5", error: "duration('5s')"}
- {assert: "size(1) > 0", error: "`size` does not apply to int"}
- {assert: "'a' + 1 == op", error: "convert with string()"}
- {assert: "size(args) * 1.5 > 2.0", error: "double()"}
- {assert: "args.?n > 1", error: "orValue()"}
- {assert: "args.fine && op", error: "found string"}
- {assert: "op.name == 'a'", error: "type string has no fields"}
- {assert: "op.split('/')['a'] == 'a'", error: "index is a number"}
- {assert: "'a' in op", error: "text.contains(part)"}
- {assert: "op.all(c, c == 'a')", error: "a list or a map to loop over"}
- {assert: "op.split('/').all(part, part > 0)", error: "string and int"}
- {assert: "args.l.exists(x, size(x))", error: "found int"}
- {assert: "op.matches(1)", error: "`matches` does not apply"}
- {assert: "alive(1)", error: "`alive` does not apply"}
- {assert: "args.?a.optFlatMap(a, 1).hasValue()", error: "expected optional, found int"}
- {rule: {each: "op", assert: "item.fine"}, error: "each: expected a list, found string"}
- {rule: {each: "[1, 2]", assert: "item.startsWith('a')"}, error: "int and string"}
- {key: "args.k", rule: {keys: "[args.a]", update: ["delete state.v"]}, error: "keys: expected true or false, found list"}
- {rule: {keys: "key == args.a", update: ["delete state.v"]}, error: "keys: the checker has no `key`"}
- {rule: {if: "op", assert: "args.fine"}, error: "if: expected true or false"}
- {rule: {assert: "args.fine", withinExpression: "2"}, error: "expected a duration, found int"}
- {rule: {assert: "args.fine", messageExpression: "1"}, error: "expected a string, found int"}
- {key: "op + 1", rules: [{assert: "args.a"}, {assert: "args.b"}], error: "key: `+` does not apply"}
- {params: {most: "5"}, assert: "end - start < params.most", error: "duration and int"}
- {rule: {assert: "state.last < 5", update: ["state.last = end"]}, error: "timestamp and int"}
- {rule: {assert: "state.at[id] < 5", update: ["state.at[id] = end"]}, error: "timestamp and int"}
- {rule: {assert: "state.b > 0", update: ["state.b = state.a", "state.a = op"]}, error: "string and int"}

# Types that could
- {key: "[end, {1: null}]", assert: "args.a + args.b > result.c && args.d.e[0].startsWith(id) && dyn(op) > 3"}
- {assert: "args.at < end && args.n + 1 < 2.5 && (seq == null || seq > 0) && size(args) == 1.0"}
- {assert: "(args.a ? 1 : 'a') + 1 > 0 && [1, 'a'][args.i] > 0 && {'a': 1, 'b': op}.b.size() > 0"}
- {assert: "args.?a.b.orValue(1) > 0 && optional.of({'a': 1}).?a.value() > 0 && [?args.?a, 1][0].b"}
- {assert: "{'a': 1}.all(k, v, k.size() > v) && ['a'].all(i, s, s.size() > i) && type(args.a) == int"}
- {initial: ["state.v = null"], rule: {assert: "state.v == null || state.v < end", update: ["state.v = end"]}}
- {initial: ["state.l = []"], rule: {assert: "state.l.all(t, t < end)", update: ["state.l = state.l + [end]"]}}
- {initial: ["state.l = 1"], rule: {assert: "state.l[0][0][0][0][0][0] > 0", update: ["state.l = [state.l]"]}}
- {rule: {assert: "state.?n.orValue(0) < 5", update: ["state.n = state.?n.orValue(0) + 1"]}}
- {rule: {assert: "state.n < 5", update: ["state.n = has(state.n) ? state.n + 1 : 1"]}}
- {params: {most: "null"}, assert: "args.fine && (params.most == null || args.n < params.most)"}
- {params: {most: "1"}, assert: "params.most == null || args.n < params.most"}

# Comparisons with one result
- {assert: "op == 1 || args.fine", warns: ["string and int are never equal"]}
- {assert: "op in [1, 2] || args.fine", warns: ["never equal"]}
- {assert: "op != 1", warns: ["can never fail: values of type string and int are never equal"]}
- {assert: "outcome == 'OK'", warns: ["never \"OK\"; did you mean `ok`?"]}
- {rule: {ops: [put, delete], if: "op in ['put', 'delte']", assert: "args.fine"}, warns: ["did you mean `delete`?"]}
- {assert: "end - start < duration('1d')", warns: ["this is always an error: cannot convert"]}

# Checks that could never fail
- {rule: {update: ["state.a = 1"]}, warns: ["no rule has an `assert`"]}
- {assert: "true", warns: ["can never fail"]}
- {assert: "1 + 1 == 2 || args.fine", warns: ["can never fail"]}
- {assert: "args.x == args.x", warns: ["can never fail: both sides are the same"]}
- {assert: "args.a || !args.a", warns: ["can never fail"]}
- {assert: "args.a < args.b || args.a >= args.b", warns: ["can never fail"]}
- {assert: "args.a != 1 || 1 == args.a", warns: ["can never fail"]}
- {assert: "size(args.l) >= 0", warns: ["a size is never negative"]}
- {assert: "args.l.all(x, x.size() > -1)", warns: ["a size is never negative"]}
- {rule: {let: ["was = args.v"], assert: "was <= args.v"}, warns: ["both sides are the same"]}
- {rule: {if: "1 > 2", assert: "args.fine"}, warns: ["if: this is never true"]}
- {rule: {if: "args.a && !args.a", assert: "args.fine"}, warns: ["if: this is never true"]}
- {rule: {if: "args.n > 0", assert: "args.n>0"}, warns: ["its `if` has already made sure"]}
- {rule: {if: "args.a && args.b", assert: "args.b || args.c"}, warns: ["its `if` has already made sure"]}
- {assert: "result.v == state.v", warns: ["never set", "can never fail: nothing sets `state.v`"]}
- {assert: "!(id in state.seen)", warns: ["never set", "can never fail: nothing sets `state.seen`"]}
- {rule: {assert: "state.n < 5", update: ["state.n = state.n + 1"]}, warns: ["never gets a first value"]}
- rules: [{ops: [get, put], update: ["state.v = result.v"]}, {ops: [get], assert: "result.v == state.v"}]
  warns: ["rules[1].assert: this check can never fail: rules[0] has just set this"]
- rules: [{update: ["state.m[args.k] = result.v"]}, {let: ["old = state.m[args.k]"], assert: "result.v >= old"}]
  warns: ["can never fail"]
- rules: [{if: "args.a", update: ["state.m[id] = 1"]}, {if: "args.a", assert: "id in state.m"}]
  warns: ["rules[0] has just set this"]
- {rule: {ops: [get], if: "op == 'put'", assert: "args.fine"}, warns: ["the op \"put\"; add it to `ops`"]}
- {rule: {ops: [get], if: "op != 'get'", assert: "args.fine"}, warns: ["never runs"]}
- {rule: {if: "op == 'telltale.exit'", assert: "args.fine"}, warns: ["add it to `ops`"]}
- {rule: {if: "outcome == 'fail' && args.a", assert: "args.fine"}, warns: ["add it to `outcomes`"]}
- {assert: "outcome != 'fail'", warns: ["can never fail: the rule does not match the outcome \"fail\""]}

# Checks that could
- {rule: {if: "args.n > 5", assert: "false"}}
- {assert: "size(args.l) > 0 && size(args.m) <= 0"}
- {assert: "args.l.all(a, args.l.all(b, a == b))"}
- {assert: "args.l.all(x, x > 0) || !args.m.all(x, x > 0)"}
- {rule: {if: "args.a || args.b", assert: "args.a"}}
- {rule: {if: "args.a && args.b && args.c && args.d && args.e && args.f && args.g && args.h", assert: "args.i"}}
- {rule: {ops: [get, put], outcomes: [ok, fail], if: "op == 'put' || op == 'scan'", assert: "outcome == 'ok'"}}
- {rule: {assert: "result.v == state.v", update: ["state.v = result.v"]}}
- rules: [{ops: [put], update: ["state.v = result.v"]}, {ops: [get, put], assert: "result.v == state.v"}]
- rules: [{if: "!has(state.v)", update: ["state.v = result.v"]}, {assert: "result.v == state.v"}]
- rules: [{key: "args.a", update: ["state.v = result.v"]}, {key: "args.b", assert: "result.v == state.v"}]
- rules: [{update: ["state.v = result.v"]}, {outcomes: [ok, fail], assert: "result.v == state.v"}]
- rules: [{update: ["state.v = result.v"]}, {ops: [a], update: ["state.v = 0"]}, {assert: "result.v == state.v"}]
- rules: [{update: ["state.old = state.v", "state.v = result.v"]}, {assert: "state.old == state.v"}]
- rules: [{update: ["state.m[args.a] = 1"]}, {assert: "args.b in state.m"}]
- rules: [{update: ["state.last = end"]}, {assert: "state.last > end", within: 5s}]
- rules: [{update: ["state.v = result.v"]}, {each: "args.l", assert: "result.v == state.v", update: ["state.v = item"]}]

# Functions
- &prefixes
  params: {prefix: "''", exclude: "[]"}
  functions:
    "listOf(x)": "type(x) == list ? x : [x]"
    "checked(name)": "listOf(params.prefix).exists(p, name.startsWith(p)) && !listOf(params.exclude).exists(p, name.startsWith(p))"
  if: "!has(args.path) || checked(args.path)"
  key: "[args.space, args.key]"
  keys: "checked(key[1])"
  rule: {if: "checked(args.other)", assert: "args.fine"}
- {<<: *prefixes, params: {prefix: "['a', 'b']", exclude: "'ax'"}}
- {<<: *prefixes, params: {prefix: "'a'", exclude: "['ax', 'ay']"}}
- {<<: *prefixes, params: {prefix: "[]", exclude: "[]"}, warns: ["keys: this is never true", "rules[0].if: this is never true"]}
- {functions: {"f(x)": "x > 1"}, assert: "args.fine", warns: ["spec.functions.f(x): no checker calls `f`"]}
- {functions: {"f(x)": "x > 1"}, assert: "f(op)", error: "assert: in the function `f`: `>` does not apply to string and int"}
- {functions: {"f(x)": "x > 1"}, assert: "f(op + 1)", error: "assert: `+` does not apply"}
- {functions: {"f(x)": "x == x"}, assert: "f(args.n)", warns: ["this check can never fail: in the function `f`"]}
- {functions: {"f(x)": "x > 1"}, assert: "f(1, 2)", error: "`f(x)` takes 1 argument(s), not 2"}
- {functions: {"fine()": "args.fine"}, assert: "fine", error: "`fine` is a function"}
- {functions: {"isFine()": "args.fine"}, assert: "isFin()", error: "did you mean `isFine`?"}
- {functions: {"f(x)": "f(x)"}, assert: "f(1)", error: "spec.functions.f(x): `f` calls itself (f -> f)"}
- {functions: {"f(x)": "x + 1"}, assert: "f(f(args.n)) > 0"}
- {functions: {"size(x)": "1"}, assert: "args.fine", error: "`size` is a built-in function"}
- {functions: {"f(x)": "x", "f(x, z)": "x"}, assert: "args.fine", error: "another function is called `f`"}
- {functions: {"f": "1"}, assert: "args.fine", error: "spec.functions.f: write a function's name and its parameters"}
- {functions: {"f(x,)": "1"}, assert: "args.fine", error: "write a function's name and its parameters"}
- {functions: {"f(x, x)": "1"}, assert: "args.fine", error: "the name `x` is already in use"}
- {functions: {"f(state)": "1"}, assert: "args.fine", error: "the name `state` is already in use"}
- {functions: {"f(x)": "x +"}, assert: "args.fine", error: "spec.functions.f(x): syntax error"}
- {functions: {"f()": "total > 0"}, rule: {let: ["total = args.n"], assert: "f()"}, error: "spec.functions.f(): unknown name `total`"}
- {functions: {"f()": "state.k"}, key: "f()", assert: "args.fine", error: "key: in the function `f`: state cannot be read here"}
- functions: {"f(x)": "[x, x, x, x]"}
  assert: "size(f(f(f(f(f(f(f(f(f(f(f(f(f(f(f(f(args.n))))))))))))))))) > 0"
  error: "with its functions written out, the expression has over 10000 parts"

# A checker's `if` and `keys`
- {if: "state.on", assert: "args.fine", error: "if: state cannot be read here"}
- {if: "op", assert: "args.fine", error: "if: expected true or false, found string"}
- {keys: "key != 1", assert: "args.fine", error: "keys: the checker has no `key`"}
- {key: "args.k", keys: "key != args.other", assert: "args.fine", error: "keys: a checker's `keys` reads only `key` and params"}
- {key: "args.k", keys: "['a']", assert: "args.fine", error: "keys: expected true or false, found list"}

# An example's params
- &overridden
  params: {most: "100"}
  assert: "args.n < params.most"
  examples:
  - {name: over, params: {most: "1"}, expect: Violation, events: '{"op":"a","args":{"n":5}}'}
  - {name: under, expect: Pass, events: '{"op":"a","args":{"n":5}}'}
- <<: *overridden
  examples: [{name: e, params: {mots: "1"}, expect: Violation, events: '{"op":"a","args":{"n":5}}'}]
  error: "examples[0].params.mots: `mots` is not in spec.params; did you mean `most`?"
- <<: *overridden
  examples: [{name: e, params: {most: "1 / 0"}, expect: Violation, events: '{"op":"a","args":{"n":5}}'}]
  error: "examples[0].params.most: division by zero"
