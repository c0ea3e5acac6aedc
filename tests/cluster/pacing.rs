//! What the operator asks of the API server.

use serde_json::json;

use crate::harness::*;

#[test]
#[ignore = "needs a cluster: make test"]
fn five_hundred_checkers_roll_out_and_then_cause_no_writes() {
    let _operator = shared();
    let here = Namespace::opted_in("many");
    let checker =
        |number: usize| json!({"name": format!("c{number}"), "rules": [{"ops": ["all"], "assert": "args.fine"}]});
    let bundle = here.bundle(&(0..500).map(checker).collect::<Vec<_>>(), here);
    here.start(&bundle);
    here.send("all", true, 100);
    here.run("wait --for=condition=Promoted --timeout=4m checkerbundle/test");
    let objects = || here.list("checkerbundles,checkerrollouts");

    // A checker that is busy is written once a minute, which shows that one has passed.
    let busy = Namespace::opted_in("many-busy");
    let mut soaking = busy.bundle(&[crate::harness::checker("a")], busy);
    soaking["spec"]["rollout"]["gate"]["minDuration"] = "24h".into();
    busy.start(&soaking);
    busy.send("a", true, PLENTY);
    let await_write = || {
        let passed = || busy.newest("a")["evidence"][0]["checks"]["passed"].take();
        let before =
            until("its checks are stored", || Some(passed()).filter(|passed| passed.as_u64() >= Some(PLENTY as u64)));
        busy.send("a", true, 1);
        eventually("the busy checker is written", || passed() != before);
    };
    await_write();
    let changes_in_a_minute = || {
        let before = objects();
        await_write();
        let after = objects();
        assert_eq!([before.len(), after.len()], [501, 501]);
        before.into_iter().zip(after).find(|(before, after)| before != after)
    };
    // Checks that came just after a promotion are written a minute later, which on a slow machine is in the first one.
    if let Some((before, after)) = changes_in_a_minute().and_then(|_| changes_in_a_minute()) {
        panic!("{before}\nbecame\n{after}");
    }
    here.run("delete checkerbundle/test");
}
