//! What a bundle's functions and a checker's filter add to its program, its revision and its cost.

use serde_json::{Value as Json, json};
use telltale_cel::Expr;
use telltale_lang::checker::{Checker, revision};

use crate::{compile, yaml};

fn base() -> Json {
    yaml(
        r#"
params: {most: "3", unit: "'ms'", idle: "0"}
functions:
  "limit()": "params.most"
  "fits(n)": "n <= limit()"
  "shown(n)": "string(n) + params.unit"
  "unused()": "params.idle"
if: "args.mine"
key: "args.key"
keys: "key != 'x'"
rules: [{assert: "fits(args.n)", messageExpression: "shown(args.n)"}]"#,
    )
}

#[test]
fn a_program_has_the_functions_and_params_that_its_checker_needs() {
    let bundle = compile(base()).unwrap();
    let program = &bundle.checkers[0].program;
    assert_eq!(Vec::from_iter(program.functions.keys()), ["fits(n)", "limit()", "shown(n)"]);
    assert_eq!(Vec::from_iter(program.params.keys()), ["most", "unit"]);
    let in_a_sidecar = Checker::compile(&serde_json::from_value(json!(program)).unwrap()).unwrap();
    assert_eq!(revision(&in_a_sidecar, &bundle.selector), bundle.revision(&bundle.checkers[0]));
}

#[test]
fn a_checker_that_calls_no_function_has_no_field_that_an_old_sidecar_would_refuse() {
    let bundle = compile(json!({"functions": {"f()": "1"}, "rules": [{"assert": "args.fine"}]})).unwrap();
    let expected = json!({"checker": {"name": "case", "rules": [{"assert": "args.fine"}]}, "events": {}});
    assert_eq!(json!(bundle.checkers[0].program), expected);
}

#[test]
fn a_revision_changes_with_the_filter_and_with_the_functions_that_decide() {
    let revision = |checker: Json| {
        let bundle = compile(checker).unwrap();
        bundle.revision(&bundle.checkers[0])
    };
    for (pointer, text, decides) in [
        ("/if", "!args.mine", true),
        ("/keys", "key != 'y'", true),
        ("/functions/fits(n)", "n < limit()", true),
        ("/functions/limit()", "params.most + 1", true),
        ("/params/most", "4", true),
        ("/functions/fits(n)", "n <= limit()\n", false),
        ("/functions/shown(n)", "string(n)", false),
        ("/functions/unused()", "1", false),
        ("/params/unit", "'s'", false),
        ("/params/idle", "1", false),
    ] {
        let mut changed = base();
        *changed.pointer_mut(pointer).unwrap() = text.into();
        assert_eq!(revision(changed) != revision(base()), decides, "{pointer}");
    }
}

#[test]
fn what_is_constant_in_a_function_costs_nothing_for_each_event() {
    fn parts(expr: &Expr) -> usize {
        1 + expr.parts().into_iter().map(parts).sum::<usize>()
    }
    let cost = |checker: Json| compile(checker).unwrap().checkers[0].rules[0].expressions().map(parts).sum::<usize>();
    let general = json!({
        "params": {"prefix": "'a'", "exclude": "[]"},
        "functions": {
            "listOf(x)": "type(x) == list ? x : [x]",
            "hasPrefix(name, starts)": "listOf(starts).exists(p, name.startsWith(p))",
        },
        "rules": [{"assert": "hasPrefix(args.key, params.prefix) && !hasPrefix(args.key, params.exclude)"}],
    });
    let worked_out = json!({"params": {"a": "['a']"}, "rules": [{"assert": "params.a.exists(p, args.key.startsWith(p)) && !false"}]});
    assert_eq!(cost(general), cost(worked_out));
}

#[test]
fn calls_cannot_make_a_bundle_too_large_to_compile() {
    let doubling = (1..14).map(|n| (format!("f{n}()"), json!(format!("f{0}() + f{0}()", n - 1))));
    let chain = (1..20).map(|n| (format!("f{n}()"), json!(format!("f{}()", n - 1))));
    let with_first = |functions: Vec<(String, Json)>| {
        Json::from_iter(functions.into_iter().chain([("f0()".into(), json!("args.n"))]))
    };
    let nested = format!("{}args.n{}", "f(".repeat(30), ")".repeat(30));
    let wide = format!("[{}]", ["x"; 60].join(", "));
    for (functions, rules, cause) in [
        (with_first(doubling.collect()), vec!["args.n".to_owned()], "over 10000 parts"),
        (with_first(chain.collect()), vec!["args.n".to_owned()], "more than 16 deep"),
        (json!({"f(x)": "[[[[x]]]]"}), vec![nested], "nested too deeply"),
        (json!({"f(x)": wide}), vec!["f(f(op))".to_owned(); 40], "the bundle takes over 16 MiB"),
        (json!({"f()": "g()", "g()": "f()"}), vec!["f()".to_owned()], "(g -> f -> g)"),
    ] {
        let rules = Vec::from_iter(rules.iter().map(|value| json!({"assert": format!("{value} == args.m")})));
        let faults = compile(json!({"functions": functions, "rules": rules})).unwrap_err().to_string();
        assert!(faults.contains(cause), "{cause}: {faults}");
    }
}
