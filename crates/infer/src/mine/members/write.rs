//! A model of members as a checker.

use std::time::Duration;

use serde_json::Value as Json;
use telltale_core::spec::{CheckerSpec, OnUnknown, RuleSpec};

use super::{MemberUpdate, MembershipSearch, is_flat};
use crate::mine::builder::{CheckerBuilder, checker, in_words, rule};

impl MembershipSearch<'_> {
    /// `known` says of each member that it saw whether it is there. Others may be too, until it is `complete`. One key
    /// cannot make another forget, so with a wiper both are maps by key.
    pub(super) fn write(&self, model: &[MemberUpdate]) -> CheckerSpec {
        let corpus = self.corpus;
        let is_one_map = model.iter().any(|changer| matches!(changer, MemberUpdate::Wipe(_)));
        let place = |role: usize| {
            let (kind, key) = (&corpus.kinds[self.keying.roles[role].kind], self.keying.roles[role].cel(corpus));
            let entry = key.as_ref().filter(|_| is_one_map).map(|key| format!("[{key}]")).unwrap_or_default();
            (kind, key, format!("state.known{entry}"), format!("state.complete{entry}"))
        };
        let mut rules = Vec::new();
        for changer in model {
            let Some((kind, key, known, complete)) = changer.role().map(place) else { continue };
            let (update, conditions) = match changer {
                MemberUpdate::Member { column, adds, condition, .. } => {
                    let member = &kind.columns[*column];
                    let condition = condition.iter().flat_map(|by| by.cel(&kind.columns[by.column], &corpus.values));
                    let has_a_name = member.part.map(|_| format!("{} != ''", member.cel));
                    (
                        vec![format!("{known}[{}] = {adds}", member.cel)],
                        member.guards.iter().cloned().chain(condition).chain(has_a_name).collect(),
                    )
                }
                MemberUpdate::Clear(_) => (vec![format!("{known} = {{}}"), format!("{complete} = true")], Vec::new()),
                _ if is_one_map => (vec![format!("delete {known}"), format!("delete {complete}")], Vec::new()),
                _ => (vec![format!("{known} = {{}}"), format!("{complete} = false")], Vec::new()),
            };
            rules.push(RuleSpec { key: key.filter(|_| !is_one_map), update, ..rule(kind, conditions) });
        }
        let initial = ["state.known = {}", if is_one_map { "state.complete = {}" } else { "state.complete = false" }];
        let global_resets = model.iter().filter_map(|changer| {
            if let MemberUpdate::Wipe(kind) = changer { Some(&corpus.kinds[*kind]) } else { None }
        });
        rules.extend(global_resets.map(|kind| RuleSpec { update: initial.map(String::from).into(), ..rule(kind, []) }));
        let (kind, key, known, complete) = place(self.keying.role_of(self.observer.0).unwrap_or_default());
        let (column, listed) = (corpus.column(self.observer), self.is_listing());
        let shown = &column.cel;
        let (is_complete, is_informed) = match key.as_ref().filter(|_| is_one_map) {
            Some(key) => (format!("({key} in state.complete && {complete})"), format!("{key} in state.known")),
            None => (complete.clone(), format!("({complete} || size({known}) > 0)")),
        };
        let is_ever_nested = corpus
            .cells(self.observer)
            .flatten()
            .filter_map(|value| corpus.values.other(value).and_then(Json::as_array))
            .any(|items| !is_flat(items));
        let flatness = is_ever_nested.then(|| format!("{shown}.all(m, type(m) != list && type(m) != map)"));
        let rooted = self.rooted_key().map(|key| format!("{}.startsWith('/')", kind.columns[key].cel));
        let observing = |conditions: Option<String>| RuleSpec {
            key: key.clone().filter(|_| !is_one_map),
            on_unknown: Some(OnUnknown::Skip),
            ..rule(kind, column.guards.iter().cloned().chain(rooted.clone()).chain(flatness.clone()).chain(conditions))
        };
        let bindings = vec![format!("present = size({known}.filter(m, {known}[m]))")];
        if listed {
            let assert =
                format!("{known}.all(m, (m in {shown}) == {known}[m]) && (!{is_complete} || size({shown}) == present)");
            rules.push(RuleSpec { bindings, assert: Some(assert), ..observing(Some(is_informed)) });
            let update =
                vec![format!("{known} = {shown}.transformMapEntry(i, m, {{m: true}})"), format!("{complete} = true")];
            rules.push(RuleSpec { update, ..observing(None) });
        } else {
            let assert = Some(format!("{is_complete} ? {shown} == present : {shown} >= present"));
            rules.push(RuleSpec {
                bindings,
                assert,
                update: vec![format!("{complete} = {shown} == present")],
                ..observing(Some(is_informed))
            });
        }
        let changers = model
            .iter()
            .filter(|changer| matches!(changer, MemberUpdate::Member { .. } | MemberUpdate::Clear(_)))
            .filter_map(MemberUpdate::role);
        let ops = in_words(changers.map(|role| corpus.kinds[self.keying.roles[role].kind].op.as_str()));
        let verb = if listed { "lists" } else { "counts" };
        let description = format!(
            "{shown} of {} {verb} the members that {ops} have left{}.",
            kind.op,
            self.keying.in_words(corpus, self.observer.0)
        );
        checker(&format!("{} {verb} the members", kind.op), description, rules)
            .ordered_for(corpus)
            .resetting(Duration::ZERO, &initial)
            .capped()
    }
}
