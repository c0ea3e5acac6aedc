//! The repair loop.

use std::collections::BTreeMap;

use telltale_core::spec::CheckerSpec;
use telltale_core::text::shorten;

use super::answer::{self, MAX_ANSWER_BYTES};
use super::{Message, Reply, prompt};
use crate::trace::{Operation, Test};
use crate::validate::{Flaw, Stage, Survivor, validate};

/// Room for a number after it, in a DNS label.
const MAX_NAME_BYTES: usize = 56;

/// How the conversation about one test ended.
#[derive(Debug)]
pub enum Outcome {
    Kept(Box<Survivor>),
    /// It does just what the checker of this name does.
    Duplicate(String),
    Declined,
    /// The last attempt's flaw.
    Dropped(Flaw),
}

pub struct Author<'a> {
    /// All that a checker must be silent on.
    tests: Vec<&'a Test>,
    samples: BTreeMap<&'a str, &'a Operation>,
    repairs: u32,
    /// As they were proposed, but with the names that they have in the bundle.
    kept: Vec<CheckerSpec>,
    /// The bundle's other checkers.
    others: Vec<CheckerSpec>,
}

impl<'a> Author<'a> {
    pub fn new(taught: &[&'a Test], held_out: &[&'a Test], others: Vec<CheckerSpec>, repairs: u32) -> Author<'a> {
        Author {
            tests: [taught, held_out].concat(),
            samples: prompt::samples(taught),
            repairs,
            kept: Vec::new(),
            others,
        }
    }

    /// Asks at most once more than there are repairs. It gives up at once if `ask` does.
    pub fn write<E>(
        &mut self,
        test: &Test,
        source: Option<&str>,
        mut ask: impl FnMut(&[Message]) -> Result<Reply, E>,
    ) -> Result<Outcome, E> {
        let mut messages = prompt::opening(test, source, &self.samples, &self.kept.iter().collect::<Vec<_>>());
        let mut repairs_left = self.repairs;
        loop {
            let reply = ask(&messages)?;
            match self.judge(test, &reply) {
                Outcome::Dropped(flaw) if repairs_left > 0 => {
                    repairs_left -= 1;
                    // Anthropic's API refuses an empty turn.
                    let said = Some(answer::spoken(&reply)).filter(|said| !said.is_empty()).unwrap_or("(nothing)");
                    messages.push(Message::Assistant(shorten(said.into(), MAX_ANSWER_BYTES)));
                    messages.push(prompt::repair(&flaw.reason));
                }
                outcome => return Ok(outcome),
            }
        }
    }

    fn judge(&mut self, test: &Test, reply: &Reply) -> Outcome {
        let mut candidate = match answer::checker(reply) {
            Ok(Some(candidate)) => candidate,
            Ok(None) => return Outcome::Declined,
            Err(reason) => return Outcome::Dropped(Flaw { stage: Stage::Compile, reason }),
        };
        if let Some(twin) = self.known().find(|known| behaviour(known) == behaviour(&candidate)) {
            return Outcome::Duplicate(twin.name.clone());
        }
        candidate.name = self.free_name(&candidate.name);
        let others: Vec<&Test> = self.tests.iter().copied().filter(|other| !std::ptr::eq(*other, test)).collect();
        match validate(&candidate, &[test], &others) {
            Ok(survivor) => {
                self.kept.push(candidate);
                Outcome::Kept(Box::new(survivor))
            }
            Err(flaw) => Outcome::Dropped(flaw),
        }
    }

    fn known(&self) -> impl Iterator<Item = &CheckerSpec> {
        self.kept.iter().chain(&self.others)
    }

    /// A name is not worth a repair.
    fn free_name(&self, wanted: &str) -> String {
        let words = wanted.split(|each: char| !each.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let mut label = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
        label.truncate(MAX_NAME_BYTES);
        let label = Some(label.trim_end_matches('-')).filter(|label| !label.is_empty()).unwrap_or("checker");
        let mut names = std::iter::once(label.to_owned()).chain((2..).map(|number| format!("{label}-{number}")));
        names.find(|name| self.known().all(|known| known.name != *name)).unwrap_or_default()
    }
}

/// Without what is only there to be read.
fn behaviour(checker: &CheckerSpec) -> CheckerSpec {
    let mut bare = CheckerSpec { name: String::new(), description: None, examples: Vec::new(), ..checker.clone() };
    for rule in &mut bare.rules {
        (rule.name, rule.message, rule.message_expression) = (None, None, None);
    }
    bare
}
