//! What the doctor found.

use serde::Serialize;
use telltale_rollout::words::counted;

use crate::cluster::api::ApiError;
use crate::output::document::{Document, Style};
use crate::output::words::join_at_most;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    Note,
    /// The check could not be made.
    Unknown,
    Problem,
}

#[derive(Debug, Serialize)]
pub struct Diagnosis {
    pub section: String,
    pub level: Level,
    /// The pods, checkers or other things that the message applies to.
    pub subjects: Vec<String>,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
}

#[derive(Debug, Default)]
pub struct DoctorReport {
    pub entries: Vec<Diagnosis>,
    /// What the next entries are about.
    pub section: String,
}

impl DoctorReport {
    pub fn ok(&mut self, subject: &str, message: impl Into<String>) {
        self.add(Level::Ok, subject, message.into(), None);
    }

    pub fn note(&mut self, subject: &str, message: impl Into<String>) {
        self.add(Level::Note, subject, message.into(), None);
    }

    pub fn problem(&mut self, subject: &str, message: impl Into<String>, remedy: impl Into<String>) {
        self.add(Level::Problem, subject, message.into(), Some(remedy.into()));
    }

    pub fn unknown(&mut self, subject: &str, what: &str, error: &ApiError) {
        let message = match error {
            ApiError::Forbidden(_) => format!("not checked: you may not {what}"),
            _ => format!("not checked: cannot {what}: {error}"),
        };
        self.add(Level::Unknown, subject, message, None);
    }

    /// One cause makes one entry, however many pods or checkers suffer from it.
    pub fn add(&mut self, level: Level, subject: &str, message: String, remedy: Option<String>) {
        let section = self.section.clone();
        let is_same = |it: &&mut Diagnosis| {
            (&it.section, it.level, &it.message, &it.remedy) == (&section, level, &message, &remedy)
        };
        match self.entries.iter_mut().find(is_same) {
            Some(entry) if entry.subjects.iter().any(|known| known == subject) => {}
            Some(entry) => entry.subjects.push(subject.into()),
            None => self.entries.push(Diagnosis { section, level, subjects: vec![subject.into()], message, remedy }),
        }
    }

    pub fn problems(&self) -> u64 {
        self.count(Level::Problem)
    }

    fn count(&self, level: Level) -> u64 {
        self.entries.iter().filter(|entry| entry.level == level).count() as u64
    }

    pub fn document(&self) -> Document {
        let mut document = Document::default();
        for section in self.entries.chunk_by(|a, b| a.section == b.section) {
            document.push(Style::Bold.of(&section[0].section));
            for entry in section {
                let mark = match entry.level {
                    Level::Ok => Style::Success.of("  ok       "),
                    Level::Note => Style::Plain.of("  note     "),
                    Level::Unknown => Style::Warning.of("  unknown  "),
                    Level::Problem => Style::Error.of("  PROBLEM  "),
                };
                let mut lines = entry.message.lines();
                let first = lines.next().unwrap_or_default();
                document.push(mark.and(Style::Plain, format!("{}: {first}", join_at_most(&entry.subjects, 3))));
                for line in lines {
                    document.push_plain(format!("           {line}"));
                }
                if let Some(remedy) = &entry.remedy {
                    document.push(Style::Dim.of("           → ").and(Style::Bold, remedy));
                }
            }
            document.blank_line();
        }
        let unchecked = match self.count(Level::Unknown) {
            0 => String::new(),
            count => format!("; {} could not be checked", counted(count, "thing")),
        };
        document.push(match self.problems() {
            0 => Style::Success.of(format!("No problem found{unchecked}.")),
            count => Style::Error.of(format!("{} found{unchecked}.", counted(count, "problem"))),
        });
        document
    }
}
