//! What a pod cannot reach, and what its events cannot do.

use std::net::TcpStream;

use serde_json::json;

use crate::harness::*;

fn link_with(token: &str) -> String {
    let pod = SYSTEM.get(&format!("pod/{}", leader()));
    link_status(&format!("{}:9443", pod["status"]["podIP"].as_str().unwrap()), token).unwrap()
}

#[test]
#[ignore = "needs a cluster: make test"]
fn a_pods_own_token_opens_the_link_its_event_port_is_closed_and_its_text_stays_text() {
    let _operator = shared();
    let here = Namespace::opted_in("guards");
    let rules = json!([{"ops": ["a"], "assert": "false", "messageExpression": "args.text"}]);
    here.start(&here.bundle(&[json!({"name": "a", "key": "args.text", "rules": rules})], here));

    let address = here.get("pod/app")["status"]["podIP"].as_str().unwrap().to_owned();
    assert_eq!([24770, 24771].map(|port| TcpStream::connect((&*address, port)).is_ok()), [false, true]);

    let event = json!({"op": "a", "args": {"text": "one\nforged\u{1b}[2J\u{202e}"}}).to_string();
    here.shell(r#"busybox wget -qO- --post-data "$(busybox cat)" $TELLTALE_ENDPOINT/v1/events"#, &event).unwrap();
    let finding = here.await_finding("Shadow", "Open");
    let (name, plugin) = (finding["metadata"]["name"].as_str().unwrap(), binaries().join("telltale"));
    let shown = |args: &[&str]| run(plugin.to_str().unwrap(), args, "").unwrap();
    eventually("the finding has its sample", || shown(&["findings", name, "-n", here.0]).contains("forged"));
    for text in [
        here.run("logs app --container=telltale"),
        here.run("get findings,events --output=wide"),
        shown(&["findings", "-n", here.0]),
        shown(&["findings", name, "-n", here.0]),
    ] {
        assert!(!text.contains("\nforged") && !text.contains("\u{1b}[2J") && !text.contains('\u{202e}'), "{text:?}");
    }

    let token = |options: &str| here.run(&format!("create token default{options}")).trim().to_owned();
    let bound = " --bound-object-kind=Pod --bound-object-name=app";
    for wrong in
        [String::new(), token(bound), token(&format!("{bound} --audience=b")), token(" --audience=telltale.dev")]
    {
        assert_eq!(link_with(&wrong), "401");
    }
    assert_eq!(link_with(&token(&format!("{bound} --audience=telltale.dev"))), "101");
}
