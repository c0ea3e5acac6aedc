//! The repair loop.

use std::collections::BTreeMap;

use telltale_core::spec::CheckerSpec;
use telltale_core::text::shorten;

use super::answer::{self, MAX_ANSWER_BYTES};
use super::{Message, Reply, prompt};
use crate::trace::{Operation, Test};
use crate::validate::{ValidatedChecker, ValidationError, ValidationStep, validate};

/// Room for a number after it, in a DNS label.
const MAX_NAME_BYTES: usize = 56;

/// How the conversation about one test ended.
#[derive(Debug)]
pub enum ConversationOutcome {
    Kept(Box<ValidatedChecker>),
    /// The candidate behaves as the checker with this name does.
    Duplicate(String),
    Declined,
    /// Why the last attempt was rejected.
    Dropped(ValidationError),
}

pub struct CheckerGenerator<'a> {
    /// All tests in which a checker must raise nothing.
    tests: Vec<&'a Test>,
    samples: BTreeMap<&'a str, &'a Operation>,
    repairs: u32,
    /// The accepted checkers as they were proposed, but with the names that they have in the bundle.
    kept: Vec<CheckerSpec>,
    /// The bundle's other checkers.
    others: Vec<CheckerSpec>,
}

impl<'a> CheckerGenerator<'a> {
    pub fn new(
        training_tests: &[&'a Test],
        held_out: &[&'a Test],
        others: Vec<CheckerSpec>,
        repairs: u32,
    ) -> CheckerGenerator<'a> {
        CheckerGenerator {
            tests: [training_tests, held_out].concat(),
            samples: prompt::samples(training_tests),
            repairs,
            kept: Vec::new(),
            others,
        }
    }

    /// Asks for a checker, and sends each rejection back until the repairs run out. An error from `ask` ends it.
    pub fn write<E>(
        &mut self,
        test: &Test,
        source: Option<&str>,
        mut ask: impl FnMut(&[Message]) -> Result<Reply, E>,
    ) -> Result<ConversationOutcome, E> {
        let mut messages = prompt::opening(test, source, &self.samples, &self.kept.iter().collect::<Vec<_>>());
        let mut repairs_left = self.repairs;
        loop {
            let reply = ask(&messages)?;
            match self.evaluate(test, &reply) {
                ConversationOutcome::Dropped(error) if repairs_left > 0 => {
                    repairs_left -= 1;
                    // Anthropic's API refuses an empty turn.
                    let said =
                        Some(answer::visible_text(&reply)).filter(|said| !said.is_empty()).unwrap_or("(nothing)");
                    messages.push(Message::Assistant(shorten(said.into(), MAX_ANSWER_BYTES)));
                    messages.push(prompt::repair(&error.reason));
                }
                outcome => return Ok(outcome),
            }
        }
    }

    fn evaluate(&mut self, test: &Test, reply: &Reply) -> ConversationOutcome {
        let mut candidate = match answer::checker(reply) {
            Ok(Some(candidate)) => candidate,
            Ok(None) => return ConversationOutcome::Declined,
            Err(reason) => {
                return ConversationOutcome::Dropped(ValidationError { stage: ValidationStep::Compile, reason });
            }
        };
        if let Some(duplicate) = self.known().find(|known| behaviour(known) == behaviour(&candidate)) {
            return ConversationOutcome::Duplicate(duplicate.name.clone());
        }
        candidate.name = self.free_name(&candidate.name);
        let others: Vec<&Test> = self.tests.iter().copied().filter(|other| !std::ptr::eq(*other, test)).collect();
        match validate(&candidate, &[test], &others) {
            Ok(validated) => {
                self.kept.push(candidate);
                ConversationOutcome::Kept(Box::new(validated))
            }
            Err(error) => ConversationOutcome::Dropped(error),
        }
    }

    fn known(&self) -> impl Iterator<Item = &CheckerSpec> {
        self.kept.iter().chain(&self.others)
    }

    /// A valid, unused name close to `wanted`. A bad name is not worth another request.
    fn free_name(&self, wanted: &str) -> String {
        let words = wanted.split(|each: char| !each.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let mut label = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
        label.truncate(MAX_NAME_BYTES);
        let label = Some(label.trim_end_matches('-')).filter(|label| !label.is_empty()).unwrap_or("checker");
        let mut names = std::iter::once(label.to_owned()).chain((2..).map(|number| format!("{label}-{number}")));
        names.find(|name| self.known().all(|known| known.name != *name)).unwrap_or_default()
    }
}

/// The checker without its names, messages and examples.
fn behaviour(checker: &CheckerSpec) -> CheckerSpec {
    let mut bare = CheckerSpec { name: String::new(), description: None, examples: Vec::new(), ..checker.clone() };
    for rule in &mut bare.rules {
        rule.name = None;
        rule.message = None;
        rule.message_expression = None;
    }
    bare
}
