//! `telltale init`: a bundle that is ready to apply, made from a shipped one.

mod interview;
mod prefixes;
mod system;
mod template;

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use clap::ValueEnum;
use clap::builder::BoolishValueParser;
use telltale_admission::ValidBundle;
use telltale_core::text::is_dns_label;
use telltale_lang::manifest::Manifest;

use self::interview::Interview;
use self::system::System;
use self::template::Settings;
use crate::input::labels::labels;
use crate::output::write;

/// Print a bundle that is ready to apply
///
/// On a terminal it asks for what it must not assume. Elsewhere it exits 2, and names the flags that are missing.
#[derive(clap::Args)]
pub struct Args {
    /// What to check
    #[arg(value_enum, ignore_case = true)]
    system: System,
    /// Where the events come from
    #[arg(long, value_enum, default_value = "tap")]
    from: Vantage,
    /// The labels of the servers' pods, or with --from client of the clients', such as app=redis
    #[arg(short = 'l', long, value_name = "LABELS", value_parser = labels)]
    selector: Option<BTreeMap<String, String>>,
    /// The bundle's name [default: the system's]
    #[arg(long, value_parser = dns_label)]
    name: Option<String>,
    /// The port that the tap reads [default: the system's usual one]
    #[arg(long, value_parser = system::port)]
    port: Option<u16>,
    /// Page in this namespace, after a trial in the bundle's own [default: the bundle's own]
    #[arg(long, value_name = "NAMESPACE", value_parser = dns_label)]
    production: Option<String>,
    /// What the checked keys, paths or streams begin with; '' is all of them. It may be repeated.
    #[arg(long, value_parser = system::prefix)]
    prefix: Vec<String>,
    /// What those among them begin with that are not to be checked. It may be repeated.
    #[arg(long, value_name = "PREFIX", value_parser = system::prefix)]
    exclude: Vec<String>,
    /// For redis: whether its maxmemory-policy lets it evict keys
    #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    evicts: Option<bool>,
    /// For zookeeper: the servers' maxSessionTimeout, such as 40s
    #[arg(long, value_name = "DURATION", value_parser = system::session_timeout)]
    max_session_timeout: Option<Duration>,
    /// For nats: the shortest duplicate window among the checked streams, such as 2m
    #[arg(long, value_name = "DURATION", value_parser = system::duplicate_window)]
    duplicate_window: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Vantage {
    /// The traffic at the servers' pods
    Tap,
    /// A wrapper in the clients' pods
    Client,
}

fn dns_label(name: &str) -> Result<String> {
    ensure!(is_dns_label(name), "it must be at most 63 lower-case letters, digits and hyphens");
    Ok(name.into())
}

pub fn run(args: &Args) -> Result<u8> {
    let stdin = std::io::stdin();
    let mut input = stdin.lock();
    let mut prompts = std::io::stderr();
    let interview = if stdin.is_terminal() { Interview::on(&mut input, &mut prompts) } else { Interview::default() };
    write(&bundle(args, interview)?)?;
    Ok(0)
}

fn bundle(args: &Args, mut interview: Interview) -> Result<String> {
    let system = args.system;
    ensure_flags_apply(args)?;
    let question = match args.from {
        Vantage::Tap => "Which labels pick all the servers' pods? Such as app=store.",
        Vantage::Client => "Which labels pick all the clients' pods? Such as app=orders.",
    };
    let labels = interview.ask("--selector", question, args.selector.clone(), labels)?;
    let protocol = system.protocol();
    let port = match args.from {
        Vantage::Tap => {
            let known = args.port.or(protocol.usual_port());
            Some(interview.ask("--port", "On which port does the container serve plain HTTP?", known, system::port)?)
        }
        Vantage::Client => None,
    };
    let mut params = system.params(args, &mut interview)?;
    let prefixes = system.prefixes(args, &mut interview)?;
    params.extend(prefixes.params());
    interview.finish()?;
    let settings = Settings {
        name: args.name.as_deref().unwrap_or(system.name()),
        labels,
        tap: port.map(|port| (protocol, port)),
        params,
        prefixes,
        production: args.production.as_deref(),
    };
    let yaml = template::fill(system.template(), &settings);
    let refused = |faults: String| anyhow!("these answers make no valid bundle:\n{faults}");
    let manifest = Manifest::parse(yaml.as_bytes()).map_err(|fault| refused(fault.to_string()))?;
    let has_exclusions = system == System::Http || manifest.spec["params"].get("exclude").is_some();
    ensure!(args.exclude.is_empty() || has_exclusions, "the bundle for {} has no `exclude`", system.name());
    ValidBundle::new(&manifest.name, &manifest.spec).map_err(|faults| refused(faults.to_string()))?;
    Ok(yaml)
}

fn ensure_flags_apply(args: &Args) -> Result<()> {
    for (flag, is_given, system) in [
        ("--evicts", args.evicts.is_some(), System::Redis),
        ("--max-session-timeout", args.max_session_timeout.is_some(), System::Zookeeper),
        ("--duplicate-window", args.duplicate_window.is_some(), System::Nats),
    ] {
        ensure!(!is_given || system == args.system, "{flag} is only for {}", system.name());
    }
    if args.from == Vantage::Client {
        ensure!(args.port.is_none(), "--port is only for the tap");
        ensure!(args.system != System::Http, "there is no wrapper for http; leave out --from client");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        args: Args,
    }

    #[test]
    fn a_terminal_is_asked_until_it_answers() {
        let args = |line: &str| Command::parse_from(line.split(' ')).args;
        let mut shown = Vec::new();
        let mut typed = &b"app\napp=cache\n\nmaybe\nyes\n\n''\n"[..];
        let asked = bundle(&args("init redis --from client"), Interview::on(&mut typed, &mut shown)).unwrap();
        let flags = args("init redis --from client -l app=cache --evicts yes --prefix=");
        assert_eq!(asked, bundle(&flags, Interview::default()).unwrap());
        let shown = String::from_utf8(shown).unwrap();
        assert_eq!(["--selector", "--evicts", "--prefix"].map(|flag| shown.matches(flag).count()), [2, 3, 2]);

        let ended = bundle(&args("init redis -l app=cache"), Interview::on(&mut &b""[..], &mut Vec::new()));
        assert!(ended.unwrap_err().to_string().contains("--evicts"));
    }
}
