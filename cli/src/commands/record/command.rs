//! Runs the command to its end, whatever signals come meanwhile.

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, getpgrp, kill_process};
use tokio::signal::unix::{self, SignalKind};

use crate::output::warn;

/// The exit status if the command cannot be run, as in a shell.
pub const NOT_RUN: u8 = 127;
const KILLED_BASE: i32 = 128;

/// Once caught, these signals no longer end this process, so the traces get written.
pub struct Signals {
    interrupt: unix::Signal,
    terminate: unix::Signal,
    hangup: unix::Signal,
}

impl Signals {
    pub fn catch() -> Result<Signals> {
        Ok(Signals {
            interrupt: unix::signal(SignalKind::interrupt())?,
            terminate: unix::signal(SignalKind::terminate())?,
            hangup: unix::signal(SignalKind::hangup())?,
        })
    }

    async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.interrupt.recv() => Signal::INT,
            _ = self.terminate.recv() => Signal::TERM,
            _ = self.hangup.recv() => Signal::HUP,
        }
    }
}

pub async fn run(words: &[OsString], environment: Vec<(&str, OsString)>, mut signals: Signals) -> Result<Option<u8>> {
    let (program, arguments) = words.split_first().context("there is no command to run")?;
    let mut child = match Command::new(program).args(arguments).envs(environment).spawn() {
        Ok(child) => child,
        Err(error) => {
            warn(&format!("error: cannot run {}: {error}", program.display()));
            return Ok(None);
        }
    };
    let pid = Pid::from_child(&child);
    let mut waiting = tokio::task::spawn_blocking(move || child.wait());
    let mut was_interrupted = false;
    let status = loop {
        let signal = tokio::select! {
            biased;
            status = &mut waiting => break status??,
            signal = signals.next() => signal,
        };
        let passed_on = match signal {
            Signal::INT if was_interrupted => Some(Signal::KILL),
            // The terminal has told the command too, and a second signal would cut its clean-up short.
            Signal::INT if is_in_foreground() => None,
            other => Some(other),
        };
        if signal == Signal::INT && !std::mem::replace(&mut was_interrupted, true) {
            warn("\ntelltale: waiting for the command to end; Ctrl-C again kills it");
        }
        if let Some(signal) = passed_on {
            // The command may have ended already.
            let _ = kill_process(pid, signal);
        }
    };
    let code = status.code().or(status.signal().map(|signal| KILLED_BASE + signal));
    Ok(Some(code.and_then(|code| code.try_into().ok()).unwrap_or(u8::MAX)))
}

fn is_in_foreground() -> bool {
    File::open("/dev/tty").is_ok_and(|terminal| rustix::termios::tcgetpgrp(terminal) == Ok(getpgrp()))
}
