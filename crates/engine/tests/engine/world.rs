//! A workload of pods over one store, a millisecond at a time. Its senders follow the senders' protocol.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rand::prelude::*;
use telltale_core::sequence::SenderId;

use crate::cluster::{Cluster, Listing, TICK};
use crate::store::EPOCH;
use crate::tally::Tally;
use crate::{compile, yaml};

/// With every setting at its default.
const REGISTER: &str = r#"
scope: Workload
key: "args.key"
rules:
- {ops: [put], update: ["state.value = args.value"]}
- {ops: [get], assert: "result.value == state.value"}"#;
/// The keys of ordinary traffic are those below this.
pub const KEYS: usize = 40;
const VOUCH_INTERVAL: i64 = 50;

pub struct World {
    pub cluster: Cluster,
    pub random: StdRng,
    pub senders: Vec<Sender>,
    /// The pods whose application is running.
    pub pods: Vec<usize>,
    /// The share of operations that time out.
    pub time_outs: f64,
    /// The longest pause between two operations of a thread.
    pub pause: i64,
    /// How far a pod's clock may be off, either way.
    pub skew: i64,
    store: BTreeMap<usize, String>,
    agenda: BTreeMap<(i64, u64), Action>,
    /// By key. Other traffic leaves a key alone while it has one.
    faults: BTreeMap<usize, Fault>,
    /// The old values that reads have wrongly returned.
    shown: BTreeSet<String>,
    last_id: u64,
}

pub struct Sender {
    id: SenderId,
    pub pod: usize,
    pub frozen_until: i64,
    next_vouch: i64,
    threads: [Thread; 2],
}

#[derive(Default)]
struct Thread {
    seq: u64,
    /// When it next does something.
    wake: i64,
    call: Option<Call>,
}

struct Call {
    id: u64,
    key: usize,
    /// `None` for a read.
    written: Option<String>,
    step: Option<Step>,
    /// Set once the store has answered.
    read: Option<String>,
}

enum Action {
    /// A write whose sender has given up on it takes effect.
    Write(usize, String),
    StartApplication(usize),
    List(usize, Listing),
    Connect(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub enum FaultKind {
    LostWrite,
    StaleRead,
}

struct Fault {
    kind: FaultKind,
    old_value: String,
    step: Step,
    /// When a thread may take the step. Never, while one has it.
    ready_at: i64,
    read_from: i64,
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    WriteOld,
    WriteNew,
    Read,
    Repair,
}

/// How checking went.
#[derive(Debug)]
pub struct Outcome {
    pub tally: Tally,
    pub planted: usize,
    pub caught: usize,
}

impl Sender {
    pub fn is_writing(&self) -> bool {
        self.threads.iter().flat_map(|thread| &thread.call).any(|call| call.written.is_some())
    }
}

impl World {
    pub fn new(order: &str, seed: u64) -> World {
        let bundle = compile(yaml(&format!("order: {order}{REGISTER}"))).unwrap();
        let mut cluster = Cluster::new(&bundle.checkers, 1 + (seed % 2) as usize);
        cluster.measures_clocks = true;
        World {
            cluster,
            random: StdRng::seed_from_u64(seed),
            senders: Vec::new(),
            pods: Vec::new(),
            time_outs: 0.0,
            pause: 600,
            skew: 0,
            store: BTreeMap::new(),
            agenda: BTreeMap::new(),
            faults: BTreeMap::new(),
            shown: BTreeSet::new(),
            last_id: 0,
        }
    }

    pub fn now(&self) -> i64 {
        self.cluster.now
    }

    /// Its application starts before the shards hear that it is running.
    pub fn add_pod(&mut self) {
        let pod = self.cluster.pods.len();
        let offset = self.skew * self.random.random_range(-1..=1);
        self.cluster.start_pod(Vec::new(), offset, 8 << 20);
        self.cluster.list(pod, Listing::Pending);
        self.schedule(300..400, Action::StartApplication(pod));
        self.schedule(500..1_000, Action::List(pod, Listing::Running));
        self.schedule(1_000..1_500, Action::Connect(pod));
    }

    /// The pods that have been running for long enough to be connected, oldest first.
    pub fn settled_pods(&self) -> Vec<usize> {
        let is_connecting = |pod: usize| self.agenda.values().any(|it| matches!(it, Action::Connect(it) if *it == pod));
        self.pods.iter().copied().filter(|pod| !is_connecting(*pod)).collect()
    }

    /// Its senders are killed in whatever they are doing.
    pub fn remove_pod(&mut self, pod: usize) {
        self.cluster.pods[pod].member.leaving = true;
        self.cluster.list(pod, Listing::Running);
        while let Some(sender) = self.senders.iter().position(|sender| sender.pod == pod) {
            self.kill(sender);
        }
        self.pods.retain(|other| *other != pod);
        self.cluster.finish(pod);
        self.schedule(500..2_000, Action::List(pod, Listing::Absent));
    }

    pub fn fork(&mut self, pod: usize) {
        let id = SenderId(self.new_id());
        self.cluster.send(pod, id, r#"{"op":"telltale.hello","args":{"name":"app"}}"#);
        self.senders.push(Sender { id, pod, frozen_until: 0, next_vouch: 0, threads: Default::default() });
    }

    /// A write that it has announced may or may not take effect.
    pub fn kill(&mut self, sender: usize) {
        let sender = self.senders.remove(sender);
        for call in sender.threads.into_iter().filter_map(|thread| thread.call) {
            self.abandon(call);
        }
        self.cluster.close(sender.pod, sender.id);
    }

    /// Has the key written twice, and then read with its first value, no sooner than `read_from`.
    pub fn plant(&mut self, kind: FaultKind, key: usize, read_from: i64) {
        let old_value = format!("planted-{}.", self.new_id());
        self.faults.entry(key).or_insert(Fault { kind, old_value, step: Step::WriteOld, ready_at: 0, read_from });
    }

    pub fn run_for(&mut self, millis: i64) {
        for _ in 0..millis {
            self.cluster.now += 1;
            while let Some(due) = self.agenda.first_entry().filter(|entry| entry.key().0 <= self.cluster.now) {
                let action = due.remove();
                self.perform(action);
            }
            let mut senders = std::mem::take(&mut self.senders);
            for sender in &mut senders {
                self.run_sender(sender);
            }
            self.senders = senders;
            if self.now() % TICK == 0 {
                self.cluster.tick();
            }
        }
    }

    /// Waits for the last verdicts. No violation may be other than a planted one.
    pub fn finish(mut self) -> Outcome {
        self.run_for(2_000);
        while !self.senders.is_empty() {
            self.kill(0);
        }
        self.run_for(2_000);
        let tally = self.cluster.total(0);
        let false_ones: Vec<_> = tally.violations.iter().filter(|text| !text.contains("planted")).collect();
        assert!(false_ones.is_empty(), "{false_ones:#?}");
        assert_eq!([self.cluster.gaps, self.cluster.losses, self.cluster.dropped, tally.counts.errors], [0; 4]);
        let caught = self.shown.iter().filter(|old| tally.violations.iter().any(|text| text.contains(*old))).count();
        Outcome { tally, planted: self.shown.len(), caught }
    }

    fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    fn schedule(&mut self, delay: Range<i64>, action: Action) {
        let key = (self.cluster.now + self.random.random_range(delay), self.new_id());
        self.agenda.insert(key, action);
    }

    fn perform(&mut self, action: Action) {
        match action {
            Action::Write(key, value) => _ = self.store.insert(key, value),
            Action::StartApplication(pod) => {
                self.pods.push(pod);
                self.fork(pod);
                self.fork(pod);
            }
            Action::List(pod, listing) => self.cluster.list(pod, listing),
            Action::Connect(pod) => self.cluster.connect(pod),
        }
    }

    fn run_sender(&mut self, sender: &mut Sender) {
        let now = self.now();
        if now < sender.frozen_until {
            return;
        }
        let time = EPOCH + now + self.cluster.pods[sender.pod].offset;
        for (number, thread) in sender.threads.iter_mut().enumerate().filter(|(_, thread)| thread.wake <= now) {
            if let Some(fields) = self.run_thread(thread) {
                thread.seq += 1;
                let session = format!("{}-{number}", sender.id.0);
                let line = format!(r#"{{{fields},"time":{time},"session":"{session}","seq":{}}}"#, thread.seq);
                self.cluster.send(sender.pod, sender.id, &line);
            }
        }
        if now >= sender.next_vouch {
            sender.next_vouch = now + VOUCH_INTERVAL;
            self.cluster.send(sender.pod, sender.id, &format!(r#"{{"op":"telltale.vouch","time":{time}}}"#));
        }
    }

    /// Announces a call, makes it, or reports its end. Gives the fields of the event, if there is one.
    fn run_thread(&mut self, thread: &mut Thread) -> Option<String> {
        thread.wake = self.cluster.now + self.random.random_range(1..8);
        let Some(mut call) = thread.call.take() else {
            let call = thread.call.insert(self.choose_call()?);
            let value = call.written.as_deref().unwrap_or_default();
            return Some(format!(r#"{},"args":{{"key":{},"value":"{value}"}}"#, call.fields("started"), call.key));
        };
        if call.read.is_none() && !self.random.random_bool(self.time_outs) {
            call.read = Some(self.serve(&call));
            thread.call = Some(call);
            return None;
        }
        thread.wake += self.random.random_range(0..self.pause);
        let Some(read) = &call.read else {
            let fields = call.fields("unknown");
            self.abandon(call);
            return Some(fields);
        };
        self.advance_fault(&call);
        Some(format!(r#"{},"result":{{"value":"{read}"}}"#, call.fields("ok")))
    }

    fn choose_call(&mut self) -> Option<Call> {
        let id = self.new_id();
        let now = self.now();
        if let Some((key, fault)) = self.faults.iter_mut().find(|(_, fault)| fault.ready_at <= now) {
            fault.ready_at = i64::MAX;
            let written = match fault.step {
                Step::WriteOld => Some(fault.old_value.clone()),
                Step::WriteNew | Step::Repair => Some(id.to_string()),
                Step::Read => None,
            };
            return Some(Call { id, key: *key, written, step: Some(fault.step), read: None });
        }
        let key = Some(self.random.random_range(0..KEYS)).filter(|key| !self.faults.contains_key(key))?;
        let written = (!self.store.contains_key(&key) || self.random.random_bool(0.3)).then(|| id.to_string());
        Some(Call { id, key, written, step: None, read: None })
    }

    /// Gives what a read returns.
    fn serve(&mut self, call: &Call) -> String {
        let fault = call.step.zip(self.faults.get(&call.key));
        match (&call.written, fault) {
            // A write from before the fault may have replaced the old value, by which its violation is known.
            (_, Some((Step::WriteNew, fault)))
                if fault.kind == FaultKind::LostWrite && self.store.get(&call.key) == Some(&fault.old_value) => {}
            (_, Some((Step::Read, fault))) if fault.kind == FaultKind::StaleRead => return fault.old_value.clone(),
            (Some(value), _) => _ = self.store.insert(call.key, value.clone()),
            (None, _) => return self.store[&call.key].clone(),
        }
        String::new()
    }

    /// Steps are further apart than clocks are uncertain, so that no order explains the read.
    fn advance_fault(&mut self, call: &Call) {
        let Some((step, fault)) = call.step.zip(self.faults.get_mut(&call.key)) else { return };
        fault.ready_at = self.cluster.now + 20;
        match step {
            Step::WriteOld => fault.step = Step::WriteNew,
            Step::WriteNew => {
                fault.step = Step::Read;
                fault.ready_at = fault.ready_at.max(fault.read_from);
            }
            Step::Read => {
                fault.step = Step::Repair;
                self.shown.extend(call.read.clone().filter(|read| *read == fault.old_value));
            }
            Step::Repair => _ = self.faults.remove(&call.key),
        }
    }

    fn abandon(&mut self, call: Call) {
        match (call.step, self.faults.get_mut(&call.key)) {
            (Some(Step::Read | Step::Repair), Some(fault)) => fault.ready_at = self.cluster.now,
            (Some(_), _) => _ = self.faults.remove(&call.key),
            (None, _) => {}
        }
        if let Some(value) = call.written.filter(|_| call.read.is_none() && self.random.random()) {
            self.schedule(1..3_000, Action::Write(call.key, value));
        }
    }
}

impl Call {
    fn fields(&self, outcome: &str) -> String {
        let op = if self.written.is_some() { "put" } else { "get" };
        format!(r#""op":"{op}","id":{},"outcome":"{outcome}""#, self.id)
    }
}

impl Outcome {
    pub fn checks(&self) -> u64 {
        let counts = self.tally.counts;
        counts.passed + counts.violations + counts.inconclusive
    }
}
