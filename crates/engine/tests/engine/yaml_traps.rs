//! YAML that a cluster would read differently from the way that it was meant.

use telltale_lang::manifest::Manifest;

/// `spec` begins on line 5.
fn manifest(spec: &str) -> String {
    let spec = spec.replace('\n', "\n  ");
    format!("apiVersion: telltale.dev/v1alpha1\nkind: CheckerBundle\nmetadata: {{name: b}}\nspec:\n  {spec}\n")
}

/// `rule` begins on line 7.
fn with_rule(rule: &str) -> String {
    manifest(&format!("checkers:\n- rules:\n  - {}", rule.replace('\n', "\n    ")))
}

#[test]
fn each_trap_is_refused_with_its_line_and_its_fix() {
    let mut wrong = Vec::new();
    for (file, fault) in [
        (with_rule("ops: [on]"), r#"line 7: Kubernetes reads `on` as the boolean true; write "on""#),
        (with_rule("ops: [on, off]"), r#"line 7: Kubernetes reads `off` as the boolean false; write "off""#),
        (with_rule("ops: [a]\nassert: y"), "line 8: Kubernetes reads `y` as the boolean true"),
        (with_rule("assert: true"), r#"write "true""#),
        (with_rule("name: No"), "as the boolean false"),
        (manifest("params: {n: '1'}"), r#"line 5: Kubernetes reads the key `n` as false; write "n""#),
        (manifest("checkers:\n- retain: {on: 1m}"), "line 6: Kubernetes reads the key `on` as true"),
        (manifest("workload: {selector: {matchLabels: {010: a}}}"), "the key `010` as a number"),
        (manifest("workload: {selector: {matchLabels: {version: 1.10}}}"), r#"write "1.10""#),
        (manifest("params: {a: 0.0}"), r#"line 5: Kubernetes reads `0.0` as a number; write "0.0""#),
        (manifest("functions: {f(): 0.0}"), r#"write "0.0""#),
        (manifest("checkers: [{if: ~}]"), "`if` is null"),
        (manifest("checkers: [{keys: ~}]"), "`keys` is null"),
        (manifest("checkers: [{examples: [{params: {a: ~}}]}]"), "`a` is null"),
        (manifest("params: {a: 010}"), r#"write "010""#),
        (manifest("params: {a: 1_000}"), r#"write "1_000""#),
        (manifest("params: {a: 0x10}"), r#"write "0x10""#),
        (manifest("params: {a: -.inf}"), r#"write "-.inf""#),
        (manifest("params: {a: 9007199254740993}"), r#"write "9007199254740993""#),
        (manifest("rollout: {minChecks: 010}"), "`010` may become another number"),
        (manifest("rollout: {minChecks: 9007199254740993}"), "may become another number"),
        (manifest("rollout: {paused: yes}"), "write true or"),
        (manifest("rollout: {a: &one 1}\nparams: {a: *one}"), "line 6: Kubernetes reads `1` as a number"),
        (manifest("params: {a: ~}"), "line 5: `a` is null, so Kubernetes drops it"),
        (manifest("params: {a: null}"), "`a` is null"),
        (with_rule("assert:\nops: [a]"), "line 7: `assert` is null"),
        (with_rule("ops:\nassert: args.a"), "`ops` is null"),
        (with_rule("update: [~]"), "this item is null"),
        (with_rule("assert: !!has(args.a)"), "YAML drops a `!`"),
        (with_rule("assert: args.tag == 'a #1'"), "line 7: YAML takes ` #` for a comment"),
        (
            with_rule("update: [state.a = args.b.split('/', 2)]"),
            "line 7: YAML splits an unquoted expression at its commas",
        ),
        (with_rule("{assert: args.l.all(x, x > 0)}"), "at its commas"),
        (with_rule("{assert: args.a, message: late, or lost}"), "drops `or lost`"),
        (with_rule("update:\n- state.a = args.b ? 1 : 2"), "line 8: YAML splits an unquoted expression at `: `"),
        (with_rule("assert: args.b ? true : false"), "line 7: not valid YAML"),
        (with_rule("assert: 'a' == op"), "put it in quotes"),
        (with_rule("update: [state.a[session] = 1]"), "put it in quotes"),
        (with_rule("{assert: args.?a.hasValue()}"), "an unquoted `?`"),
        (with_rule("key: [session, id]"), "as a list of its own"),
        (manifest("params:\n  a: {'b': 1}"), "line 6: YAML reads this as a map of its own"),
        (with_rule("assert: args.a\nassert: args.b"), "line 8: the key `assert` is repeated"),
        (with_rule("assert: {{ .Values.check }}"), "line 7: `{{ }}` is for Helm"),
        ("items:\n- spec: {params: {n: a}}\n  kind: CheckerBundle".into(), "line 2: Kubernetes reads the key `n`"),
    ] {
        let got = Manifest::parse(file.as_bytes()).map(drop).map_err(|fault| fault.to_string());
        if !got.as_ref().is_err_and(|got| got.contains(fault)) {
            wrong.push(format!("{file}{got:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

#[test]
fn what_has_one_reading_is_accepted() {
    let json = r#"{"apiVersion": "telltale.dev/v1alpha1", "kind": "CheckerBundle", "metadata": {"name": "n"},
        "spec": {"params": {"n": "010"}, "checkers": [{"key": null, "rules": [{"ops": ["on"]}]}]}}"#;
    for file in [
        json.into(),
        with_rule(r#"{ops: ["on", 'off', only], assert: "true", update: ["state.a = f(1, 2) ? 'a #1' : 2"]}"#),
        with_rule(r#"message: "é \u007b\u007b" # {{"#),
        with_rule("assert: args.l.all(x, x != 'a') # every one"),
        with_rule("assert: args.?a.hasValue()\nwithin: 2s\nmessage: it's late, or lost # why"),
        with_rule("assert: >-\n  args.a ? 1 : 2 # 3"),
        with_rule("{name: a, message: null, update: [state.a = 1, state.b = 2]}"),
        manifest("params: {'n': '0.0', a: !!str 010, b: 1 + 1, c: -x, d: 1.2.3}"),
        manifest("params:\ncheckers:\n- description:\n  examples:"),
        manifest("rollout: {paused: true, minChecks: 1000, maxRate: 1e-4, confidence: 0.95, none: 0}"),
        manifest("checkers:\n- &first {name: a, key: args.a}\n- {<<: *first, name: b}"),
        format!("kind: ConfigMap\nspec: {{params: {{n: on}}}}\n---\n{}", manifest("{}")),
    ] {
        let manifest = Manifest::parse(file.as_bytes()).unwrap_or_else(|fault| panic!("{file}{fault}"));
        assert_eq!(manifest.warnings, [], "{file}");
    }
}

#[test]
fn what_may_be_lost_is_warned_of() {
    for (file, warning) in [
        (with_rule(r#"assert: "{{'a': 1}: 2} == args.m""#), "line 7: Helm would take `{{`"),
        (with_rule("name: é\nmessage: |\n  a\n  b {{"), "Helm would take `{{`"),
        (with_rule("message: a {{"), "line 7: Helm would take `{{`"),
        (with_rule("message: see ticket #12"), "line 7: YAML takes ` #` for a comment"),
    ] {
        let file = format!("{file}---\n{}", manifest("{}"));
        let [first, second] = Manifest::parse_all(file.as_bytes()).unwrap().try_into().unwrap();
        assert!(matches!(&first.warnings[..], [only] if only.to_string().contains(warning)), "{:?}", first.warnings);
        assert_eq!(second.warnings, []);
    }
}
