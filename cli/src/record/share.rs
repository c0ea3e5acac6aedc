//! Once the run is over, gives each event to the test that it belongs to, and spoils the tests that lack some.

use std::ops::Range;

use serde_json::json;
use telltale_core::text::shorten;
use telltale_core::time::Time;

use super::ledger::{Event, Ledger, Test};

pub struct Recording {
    /// Each with its events in the order of their ends.
    pub tests: Vec<Test>,
    /// If not, the whole run is the one test, if it had any event.
    pub has_marks: bool,
    /// Events that belong to no one test, and are not kept.
    pub outside: usize,
    pub losses: u64,
    pub first_loss: Option<String>,
}

impl Ledger {
    pub fn share_out(mut self, command: &str, succeeded: bool) -> Recording {
        let has_marks = !self.tests.is_empty();
        if !has_marks && !self.unplaced.is_empty() {
            let name = shorten(command.into(), 200);
            let (begin, times) = (json!({"name": name}), Time::MIN..Time::MAX);
            self.tests.push(Test { name, begin, passed: Some(succeeded), times, ..Test::default() });
        }
        self.tests.sort_by_key(|test| test.times.start);
        self.close_unfinished();
        self.spoil_by_losses();
        // A sender that marks tests has said that the rest of its events are in none.
        let (own, others): (Vec<_>, _) =
            self.unplaced.into_iter().partition(|event| self.begun.contains_key(&event.sender));
        let outside = own.len() + place_by_time(others, &mut self.tests);
        self.tests.iter_mut().for_each(|test| test.events.sort_by_key(|event| (event.end, event.bytes.start)));
        let first_loss = self.losses.into_iter().next().map(|loss| loss.cause);
        Recording { tests: self.tests, has_marks, outside, losses: self.loss_count, first_loss }
    }

    /// A test that crashed must not seem to run beside all those after it.
    fn close_unfinished(&mut self) {
        let mut next_start = Time::MAX;
        for test in self.tests.iter_mut().rev() {
            if test.passed.is_none() {
                test.times.end = next_start;
            }
            next_start = test.times.start;
        }
    }

    fn spoil_by_losses(&mut self) {
        let overlap = |one: &Range<Time>, other: &Range<Time>| one.start < other.end && other.start < one.end;
        for loss in &self.losses {
            let marking_sender = loss.sender.filter(|sender| self.begun.contains_key(sender));
            let is_touched = |test: &&mut Test| match marking_sender {
                Some(sender) => test.sender == sender && overlap(&test.arrivals, &loss.arrivals),
                None => overlap(&test.times, &loss.times),
            };
            self.tests.iter_mut().filter(is_touched).for_each(|test| test.spoil(&loss.cause));
        }
    }
}

/// `tests` are in the order of their starts. Gives the number of events that found no place.
fn place_by_time(mut events: Vec<Event>, tests: &mut [Test]) -> usize {
    events.sort_by_key(|event| event.start);
    let (mut running, mut started, mut outside) = (Vec::new(), 0, 0);
    for event in events {
        while tests.get(started).is_some_and(|test| test.times.start <= event.start) {
            running.push(started);
            started += 1;
        }
        running.retain(|index| event.start <= tests[*index].times.end);
        if let [only] = running[..] {
            tests[only].events.push(event);
            continue;
        }
        outside += 1;
        for index in &running {
            tests[*index].spoil("another process sent events while several tests ran, so they may be of any");
        }
    }
    outside
}

#[cfg(test)]
mod tests {
    use serde_json::Value as Json;

    use super::*;
    use crate::record::ledger::{BEGIN, END, Sender};
    use crate::record::line::Line;

    /// Not a whole second, at any step.
    fn at(step: i64) -> Time {
        Time(1_800_000_000_000_000_001 + step * 1_000_000)
    }

    /// Each step is a sender's digit, and then `<test`, `test>`, `?` for a broken line, or an operation. `@step` gives
    /// it an earlier start, and `#seq` a number. The answer has each test's operations, and `!` if it is spoiled.
    fn share(steps: &str) -> String {
        let (mut ledger, mut spool) = (Ledger::new(at(0)), String::new());
        for (step, word) in (1..).zip(steps.split(' ')) {
            let (sender, word) = (Sender(word[..1].parse().unwrap()), &word[1..]);
            let (word, seq) = word.split_once('#').map_or((word, None), |(word, seq)| (word, seq.parse::<u64>().ok()));
            let (word, start) = word.split_once('@').map_or((word, step), |(word, at)| (word, at.parse().unwrap()));
            let mut event = match (word.strip_prefix('<'), word.strip_suffix('>')) {
                (Some(name), _) => json!({"op": BEGIN, "args": {"name": name}}),
                (_, Some(name)) => json!({"op": END, "args": {"name": name}, "result": {"passed": true}}),
                _ => json!({"op": word, "seq": seq}),
            };
            event["time"] = at(start).0.into();
            match word {
                "?" => ledger.lose(sender, "broken", at(step)),
                _ => spool.extend(ledger.take(sender, &Line::read(event.to_string().as_bytes()).unwrap(), at(step))),
            }
        }
        let op = |event: &Event| {
            let line: Json =
                serde_json::from_str(&spool[event.bytes.start as usize..event.bytes.end as usize]).unwrap();
            line["op"].as_str().unwrap().to_owned()
        };
        let show = |test: &Test| {
            let ops: String = test.events.iter().map(op).collect();
            format!("{}={ops}{}", test.name, if test.spoiled.is_some() { "!" } else { "" })
        };
        ledger.share_out("run", true).tests.iter().map(show).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn an_event_goes_to_the_test_in_which_it_began() {
        for (steps, expected) in [
            ("1w 1<A 1x 1A> 1y 1<B 1z 1B>", "A=x B=z"),
            ("1<A 1x 1A> 1<B 1y@2 1z 1B>", "A=xy B=z"),
            ("1w 1<A 1x@1 1A>", "A="),
            // Another process, whose lines come late or early.
            ("1<A 1x 1A> 1<B 2y@2 1B> 2z", "A=xy B="),
            ("2w 2x 1<A@2 1A>", "A=x"),
            // Workers side by side.
            ("1<A 2w 2<B 1x 2y 2B> 2z 1A>", "A=x B=y"),
            ("1<A 2x 3A> 4<B 5y 6B>", "A=x B=y"),
            // A test that crashed.
            ("1<A 3x 2<B 3y 2B>", "A=x B=y"),
            // A faked clock.
            ("1<A 1A> 1<B 1x@-9 1B>", "A= B=x"),
            ("1x 2y 1z@1", "run=xzy"),
        ] {
            assert_eq!(share(steps), expected, "{steps}");
        }
    }

    #[test]
    fn doubt_spoils_each_test_that_it_may_touch() {
        for (steps, expected) in [
            ("1<A 1A> 1<B 1? 1B> 1? 1<C 1C>", "A= B=! C="),
            ("1<A 1x#1 1A> 1<B 1B> 1<C 1y#3 1C> 1<D 1z#4 1D>", "A=x! B=! C=y! D=z"),
            ("1<A 1x#2 1A>", "A=x!"),
            ("1<A 2<B 1? 2B> 1A>", "A=! B="),
            ("1<A 2x#1 2y#3 1A> 1<B 1B>", "A=xy! B="),
            ("1<A 2<B 3x 2B> 1A>", "A=! B=!"),
            ("1<A 1<B 1x 1A> 1B> 1<C 1C>", "A=! B=x! C="),
            ("1x 1?", "run=x!"),
            // A resend, and a session that reconnects, lose nothing.
            ("1<A 2x#1 2x@2#1 3y#2 1A>", "A=xy"),
        ] {
            assert_eq!(share(steps), expected, "{steps}");
        }
    }
}
