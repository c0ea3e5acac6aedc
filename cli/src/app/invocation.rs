//! The name that the program was run under, and its arguments in the order that clap wants.

use std::ffi::OsString;
use std::path::Path;

use clap::{Args, Subcommand};

use crate::cluster::connect::Flags;
use crate::commands::cluster;

/// kubectl runs a program of this name to complete the plugin's arguments.
const COMPLETER: &str = "kubectl_complete-telltale";

pub struct Invocation {
    name: String,
    words: Vec<OsString>,
}

impl Invocation {
    pub fn new(mut arguments: impl Iterator<Item = OsString>) -> Invocation {
        let path = arguments.next().unwrap_or_default();
        let name = Path::new(&path).file_stem().unwrap_or_default().to_string_lossy().into_owned();
        Invocation { name, words: arguments.collect() }
    }

    /// The program's name, as a user types it.
    pub fn program(&self) -> &'static str {
        if self.name.starts_with("kubectl") { "kubectl telltale" } else { "telltale" }
    }

    pub fn words_to_complete(&self) -> Option<Vec<String>> {
        let mut words = self.words.iter().map(|word| word.to_string_lossy().into_owned());
        (self.name == COMPLETER || words.next()? == "__complete").then(|| words.collect())
    }

    /// Moves a cluster command ahead of its flags. As clap's global flags they would be `lint`'s and `check`'s too,
    /// and `check` has an `--output` of its own.
    pub fn arguments(&self) -> Vec<OsString> {
        let flags = Flags::augment_args(clap::Command::new("flags"));
        let mut words = self.words.clone();
        let mut index = 0;
        while let Some(flag) = words.get(index).and_then(|word| word.to_str()).filter(|word| word.starts_with('-')) {
            index += if awaiting_value(&flags, flag).is_some() { 2 } else { 1 };
        }
        if words.get(index).and_then(|word| word.to_str()).is_some_and(cluster::Command::has_subcommand) {
            words[..=index].rotate_right(1);
        }
        words.insert(0, self.name.clone().into());
        words
    }
}

/// The flag that `word` names, if the next word is its value.
pub fn awaiting_value<'a>(command: &'a clap::Command, word: &str) -> Option<&'a clap::Arg> {
    command.get_arguments().filter(|flag| flag.get_action().takes_values()).find(|flag| {
        flag.get_long().is_some_and(|long| word == format!("--{long}"))
            || flag.get_short().is_some_and(|short| word == format!("-{short}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_cluster_command_moves_ahead_of_its_flags() {
        for (typed, parsed) in [
            ("t -n status -A status x", "t status -n status -A x"),
            ("t --context=a -ojson findings --open", "t findings --context=a -ojson --open"),
            ("t status -n a", "t status -n a"),
            ("t -n a lint status", "t -n a lint status"),
            ("t -n", "t -n"),
        ] {
            let arguments = Invocation::new(typed.split(' ').map(Into::into)).arguments();
            assert_eq!(arguments, parsed.split(' ').collect::<Vec<_>>());
        }
    }
}
