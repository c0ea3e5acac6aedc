//! docs/reference/commands.md, from what `--help` shows.

use clap::{Arg, Command};

use crate::reference::{assert_current, prose, table};

/// The heading of the flags that all cluster commands have, which are listed once.
const SHARED: &str = "As in kubectl";
const HEADER: [&str; 3] = ["Argument", "Default", "Meaning"];
const INTRODUCTION: &str = "# Commands and flags

What `telltale COMMAND --help` shows. `kubectl telltale` is the same program. [Commands](../cli.md) explains their input
and output.
";

#[test]
fn the_reference_is_up_to_date() {
    let mut program = telltale_cli::command().disable_help_subcommand(true);
    program.build();
    let summary =
        |command: &Command| [format!("[`{0}`](#{0})", command.get_name()), command.get_about().unwrap().to_string()];
    let summaries: Vec<_> = program.get_subcommands().map(summary).collect();
    let sections: String = program.get_subcommands().map(section).collect();
    let shared = table(HEADER, &rows(program.find_subcommand("status").unwrap(), true));
    let page = format!(
        "{INTRODUCTION}{}\n## Cluster flags\n\nThey go before or after the command.\n{shared}{sections}",
        table(["Command", "Does"], &summaries)
    );
    assert_current("commands.md", "cli/src", &page);
}

fn section(command: &Command) -> String {
    let usage = command.clone().render_usage().to_string();
    let about = command.get_long_about().or(command.get_about()).unwrap().to_string();
    let mut paragraphs: Vec<_> = about.split("\n\n").map(|text| prose(text.trim_end_matches('.')) + ".").collect();
    if !rows(command, true).is_empty() {
        paragraphs.push("It takes the [cluster flags](#cluster-flags).".into());
    }
    format!(
        "\n## {}\n\n```text\n{}\n```\n\n{}\n{}",
        command.get_name(),
        usage.trim_start_matches("Usage: "),
        paragraphs.join(" "),
        table(HEADER, &rows(command, false))
    )
}

fn rows(command: &Command, shared: bool) -> Vec<[String; 3]> {
    let shown = command.get_arguments().filter(|argument| !argument.is_hide_set() && argument.get_id() != "help");
    shown.filter(|argument| (argument.get_help_heading() == Some(SHARED)) == shared).map(row).collect()
}

fn row(argument: &Arg) -> [String; 3] {
    let short = argument.get_short().map(|short| format!("-{short}, ")).unwrap_or_default();
    let help = argument.get_help().unwrap_or_else(|| panic!("{argument} has no help")).to_string();
    // A default that depends on other arguments is only in the help.
    let (help, described) = help.split_once("[default: ").unwrap_or((&help, ""));
    let default = match argument.get_default_values() {
        _ if argument.is_required_set() => "Required".into(),
        [value] if argument.get_action().takes_values() => format!("`{}`", value.display()),
        _ => described.trim_end_matches(']').into(),
    };
    [format!("`{short}{argument}`"), default, format!("{}{}", help.trim_end(), choices(argument))]
}

fn choices(argument: &Arg) -> String {
    let values = argument.get_possible_values();
    if values.is_empty() || argument.is_hide_possible_values_set() {
        return String::new();
    }
    let described = values.iter().map(|value| {
        format!("`{}`{}", value.get_name(), value.get_help().map(|help| format!(" ({help})")).unwrap_or_default())
    });
    format!(". One of {}", described.collect::<Vec<_>>().join(", "))
}
