//! What `order`, `scope` and `afterGap` change in the findings.

use telltale_cel::with_parser_stack;

use super::*;

fn warnings(order: &str, rules: &str) -> Vec<String> {
    let spec = format!("{{name: model, order: {order}, scope: Workload, key: args.key, rules: [{rules}]}}");
    let spec: CheckerSpec = serde_saphyr::from_str(&spec).unwrap();
    let (none, events) = (BTreeMap::new(), Default::default());
    let found =
        with_parser_stack(|| Linter::new(&Settings::compile(&none, &none, &events).unwrap()).check(&spec)).unwrap();
    found.unwrap().iter().map(ToString::to_string).collect()
}

#[test]
fn a_reference_model_is_clean() {
    let register = r#"
        {ops: [write], update: ["state.value = args.value"]},
        {ops: [read], staleness: 2s, assert: "result.value == state.value"},
        {ops: [cas], assert: "state.value == args.from", update: ["state.value = args.to"]},
        {ops: [cas], outcomes: [fail], assert: "state.value != args.from"}"#;
    assert_eq!(warnings("Linearizable", register), [""; 0]);
}

#[test]
fn only_a_reference_model_runs_a_rule_for_an_operation_that_timed_out() {
    let rule = |more: &str| format!(r#"{{if: "outcome == 'unknown'", assert: args.retried{more}}}"#);
    assert_eq!(warnings("Linearizable", &rule("")), [""; 0]);
    for found in [warnings("Sequential", &rule("")), warnings("Linearizable", &rule(", onUnknown: Skip"))] {
        assert!(matches!(&found[..], [only] if only.contains("never runs")), "{found:?}");
    }
}

#[test]
fn what_cannot_work_live_is_named() {
    let seen = r#"rules: [{assert: "!(id in state.seen)", update: ["state.seen[id] = true"]}]"#;
    for (fields, expected) in [
        ("rules: [{assert: args.fine}]".into(), &[][..]),
        (r#"rules: [{assert: "alive(session)"}]"#.into(), &["scope"]),
        (format!("scope: Pod, {seen}"), &[]),
        (format!("initial: ['state.seen = {{}}'], {seen}"), &["initial", "scope"]),
        (format!("scope: Workload, afterGap: Unknown, initial: ['state.seen = {{}}'], {seen}"), &["initial"]),
        (format!("scope: Pod, afterGap: Keep, initial: ['state.seen = {{}}'], {seen}"), &[]),
        (format!("scope: Pod, afterGap: Reset, initial: ['state.seen = {{}}'], {seen}"), &[]),
        (format!("scope: Pod, retain: {{seen: 1m}}, initial: ['state.seen = {{}}'], {seen}"), &[]),
        (format!("scope: Pod, retain: {{seen: 1m}}, initial: ['state.seen[1] = true'], {seen}"), &["initial"]),
    ] {
        let fields: String = fields;
        let program = serde_saphyr::from_str(&format!("checker: {{name: c, {fields}}}")).unwrap();
        let checker = crate::checker::Checker::compile(&program).unwrap();
        assert_eq!(live_warnings(&checker).map(|found| found.field).collect::<Vec<_>>(), expected, "{fields}");
    }
}
