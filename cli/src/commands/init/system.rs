//! What each system's bundle must be told.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use telltale_core::spec::WireProtocol;
use telltale_core::time::parse_duration;

use super::interview::Interview;
use super::prefixes::Prefixes;
use super::{Args, Vantage};

/// The ZooKeeper bundle's `cleanup`, which is at least twice the session timeout, must stay under 50 minutes.
const MAX_SESSION_TIMEOUT: Duration = Duration::from_secs(24 * 60);
const MIN_CLEANUP: Duration = Duration::from_secs(120);
/// A second above the NATS bundle's `slack`.
const MIN_DUPLICATE_WINDOW: Duration = Duration::from_secs(2);
/// The NATS bundle retains ids for little longer. Checking only the start of a longer window accuses nobody.
const MAX_DUPLICATE_WINDOW: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum System {
    Redis,
    Etcd,
    Zookeeper,
    Nats,
    Http,
}

impl System {
    pub fn name(self) -> &'static str {
        match self {
            System::Redis => "redis",
            System::Etcd => "etcd",
            System::Zookeeper => "zookeeper",
            System::Nats => "nats",
            System::Http => "http",
        }
    }

    pub fn protocol(self) -> WireProtocol {
        match self {
            System::Redis => WireProtocol::Redis,
            System::Etcd => WireProtocol::Etcd,
            System::Zookeeper => WireProtocol::ZooKeeper,
            System::Nats => WireProtocol::Nats,
            System::Http => WireProtocol::Http,
        }
    }

    pub fn template(self) -> &'static str {
        match self {
            System::Redis => include_str!("../../../../bundles/redis/bundle.yaml"),
            System::Etcd => include_str!("../../../../bundles/etcd/bundle.yaml"),
            System::Zookeeper => include_str!("../../../../bundles/zookeeper/bundle.yaml"),
            System::Nats => include_str!("../../../../bundles/nats/bundle.yaml"),
            System::Http => include_str!("http.yaml"),
        }
    }

    /// The bundle's params that the answers set, as CEL.
    pub(super) fn params(self, args: &Args, interview: &mut Interview) -> Result<Vec<(&'static str, String)>> {
        let mut params = Vec::new();
        match self {
            System::Redis => {
                let question = "Can Redis evict keys? It can if it has a maxmemory, and a maxmemory-policy other than \
                                noeviction. Answer yes or no.";
                params.push(("evicts", interview.ask("--evicts", question, args.evicts, yes_or_no)?.to_string()));
            }
            System::Zookeeper => {
                let question = "What is the servers' maxSessionTimeout? Unless it is set, it is 20 ticks, often 40s.";
                let flag = "--max-session-timeout";
                let timeout = interview.ask(flag, question, args.max_session_timeout, session_timeout)?;
                params.push(("cleanup", cel_duration((timeout * 2).max(MIN_CLEANUP))));
            }
            System::Nats => {
                let question = "What is the shortest duplicate window among the streams? JetStream's default is 2m.";
                let window = interview.ask("--duplicate-window", question, args.duplicate_window, duplicate_window)?;
                params.push(("duplicateWindow", cel_duration(window.min(MAX_DUPLICATE_WINDOW))));
                params.push(("trustDuplicateWindow", "true".into()));
            }
            System::Etcd | System::Http => {}
        }
        Ok(params)
    }

    pub(super) fn prefixes(self, args: &Args, interview: &mut Interview) -> Result<Prefixes> {
        let mut included = args.prefix.clone();
        if let Some(question) = self.prefix_question(args.from).filter(|_| included.is_empty()) {
            let question = format!("{question} Give what they begin with, or '' for all.");
            included.push(interview.ask("--prefix", &question, None, prefix)?);
        }
        let prefixes = Prefixes { included, excluded: args.exclude.clone() };
        prefixes.validate(matches!(self, System::Zookeeper | System::Http))?;
        Ok(prefixes)
    }

    /// A tap at the servers sees every writer, so most systems then need no prefix.
    fn prefix_question(self, from: Vantage) -> Option<&'static str> {
        match (self, from) {
            (System::Http, _) => Some(
                "Which paths does a GET read back as the last PUT or DELETE left them, with nothing else to change them?",
            ),
            (System::Zookeeper, Vantage::Tap) => Some("Which paths do the ACLs let every client read?"),
            (_, Vantage::Tap) => None,
            (System::Redis | System::Etcd, Vantage::Client) => {
                Some("Which keys do only these clients write, and no other service, Job or person?")
            }
            (System::Zookeeper, Vantage::Client) => {
                Some("Which paths do only these clients create and delete, and may all of them read?")
            }
            (System::Nats, Vantage::Client) => {
                Some("Which streams do only these clients purge, update or delete from?")
            }
        }
    }
}

fn yes_or_no(text: &str) -> Result<bool> {
    match text.to_lowercase().as_str() {
        "y" | "yes" | "true" => Ok(true),
        "n" | "no" | "false" => Ok(false),
        _ => bail!("that is neither yes nor no"),
    }
}

pub fn port(text: &str) -> Result<u16> {
    text.parse().ok().filter(|port| *port > 0).context("it must be a port, from 1 to 65535")
}

/// Systems differ in how their events spell other bytes.
pub fn prefix(text: &str) -> Result<String> {
    ensure!(text.chars().all(|each| each == ' ' || each.is_ascii_graphic()), "it must be printable ASCII");
    ensure!(!text.ends_with('*'), "it is no pattern; leave out the *");
    Ok(text.into())
}

pub fn session_timeout(text: &str) -> Result<Duration> {
    let timeout = parse_duration(text).map_err(anyhow::Error::msg)?;
    ensure!(timeout <= MAX_SESSION_TIMEOUT, "the bundle cannot follow sessions with a timeout of over 24m");
    Ok(timeout)
}

pub fn duplicate_window(text: &str) -> Result<Duration> {
    let window = parse_duration(text).map_err(anyhow::Error::msg)?;
    ensure!(window >= MIN_DUPLICATE_WINDOW, "the bundle cannot check a window of under 2s");
    Ok(window)
}

fn cel_duration(duration: Duration) -> String {
    format!("duration('{}s')", duration.as_secs())
}
