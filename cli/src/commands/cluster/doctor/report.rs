//! What the doctor found.

use serde::Serialize;
use telltale_rollout::words::counted;

use crate::cluster::api::Failure;
use crate::output::document::{Page, Tone};
use crate::output::words::some_of;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    Note,
    /// It could not look.
    Unknown,
    Problem,
}

#[derive(Debug, Serialize)]
pub struct Entry {
    pub section: String,
    pub level: Level,
    /// All that it is true of.
    pub subjects: Vec<String>,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
}

#[derive(Debug, Default)]
pub struct Report {
    pub entries: Vec<Entry>,
    /// What the next entries are about.
    pub section: String,
}

impl Report {
    pub fn ok(&mut self, subject: &str, message: impl Into<String>) {
        self.add(Level::Ok, subject, message.into(), None);
    }

    pub fn note(&mut self, subject: &str, message: impl Into<String>) {
        self.add(Level::Note, subject, message.into(), None);
    }

    pub fn problem(&mut self, subject: &str, message: impl Into<String>, remedy: impl Into<String>) {
        self.add(Level::Problem, subject, message.into(), Some(remedy.into()));
    }

    pub fn unknown(&mut self, subject: &str, what: &str, failure: &Failure) {
        let message = match failure {
            Failure::Forbidden(_) => format!("not checked: you may not {what}"),
            _ => format!("not checked: cannot {what}: {failure}"),
        };
        self.add(Level::Unknown, subject, message, None);
    }

    /// One cause makes one entry, however many pods or checkers suffer from it.
    pub fn add(&mut self, level: Level, subject: &str, message: String, remedy: Option<String>) {
        let section = self.section.clone();
        let is_same =
            |it: &&mut Entry| (&it.section, it.level, &it.message, &it.remedy) == (&section, level, &message, &remedy);
        match self.entries.iter_mut().find(is_same) {
            Some(entry) if entry.subjects.iter().any(|known| known == subject) => {}
            Some(entry) => entry.subjects.push(subject.into()),
            None => self.entries.push(Entry { section, level, subjects: vec![subject.into()], message, remedy }),
        }
    }

    pub fn problems(&self) -> u64 {
        self.count(Level::Problem)
    }

    fn count(&self, level: Level) -> u64 {
        self.entries.iter().filter(|entry| entry.level == level).count() as u64
    }

    pub fn page(&self) -> Page {
        let mut page = Page::default();
        for section in self.entries.chunk_by(|a, b| a.section == b.section) {
            page.push(Tone::Strong.of(&section[0].section));
            for entry in section {
                let mark = match entry.level {
                    Level::Ok => Tone::Good.of("  ok       "),
                    Level::Note => Tone::Plain.of("  note     "),
                    Level::Unknown => Tone::Wary.of("  unknown  "),
                    Level::Problem => Tone::Bad.of("  PROBLEM  "),
                };
                let mut lines = entry.message.lines();
                let first = lines.next().unwrap_or_default();
                page.push(mark.and(Tone::Plain, format!("{}: {first}", some_of(&entry.subjects, 3))));
                lines.for_each(|line| page.say(format!("           {line}")));
                entry
                    .remedy
                    .iter()
                    .for_each(|remedy| page.push(Tone::Faint.of("           → ").and(Tone::Strong, remedy)));
            }
            page.gap();
        }
        let unchecked = match self.count(Level::Unknown) {
            0 => String::new(),
            count => format!("; {} could not be checked", counted(count, "thing")),
        };
        page.push(match self.problems() {
            0 => Tone::Good.of(format!("No problem found{unchecked}.")),
            count => Tone::Bad.of(format!("{} found{unchecked}.", counted(count, "problem"))),
        });
        page
    }
}
