//! Holds bpf/account.h, compiled for the host, equal to the accounting of imports.

use std::collections::BTreeMap;
use std::io::Write;
use std::ops::RangeInclusive;
use std::process::{Command, Stdio};
use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestRunner};
use tempfile::TempDir;

use super::table::totals_of;
use crate::account::{Accountant, Ledger};
use crate::live::bpf::abi::{self, types};
use crate::model::*;

/// As in tests/account_host.c.
const TIDS: usize = 16;
const CPUS: u16 = 3;
const START: Timestamp = Timestamp(1_000);

/// Something that happens to one of the live threads, whether or not a kernel could do it.
#[derive(Clone, Debug)]
enum Step {
    /// `unseen` leaves the CPU in place of whoever was switched in, as if an event were missing.
    Switch {
        cpu: u16,
        unseen: Option<Index>,
        state: State,
        next: Index,
    },
    Wake {
        thread: Index,
        stage: WakeStage,
        throttled: bool,
    },
    List {
        thread: Index,
        activity: Activity,
    },
    Create,
}

fn step() -> impl Strategy<Value = Step> {
    let thread = any::<Index>;
    let unseen = prop::option::weighted(0.15, thread());
    let stage = select(&[WakeStage::Waking, WakeStage::Wakeup][..]);
    prop_oneof![
        6 => (0..CPUS, unseen, select(&State::ALL[..]), thread())
            .prop_map(|(cpu, unseen, state, next)| Step::Switch { cpu, unseen, state, next }),
        6 => (thread(), stage, any::<bool>())
            .prop_map(|(thread, stage, throttled)| Step::Wake { thread, stage, throttled }),
        2 => (thread(), select(&Activity::ALL[1..]))
            .prop_map(|(thread, activity)| Step::List { thread, activity }),
        1 => Just(Step::Create),
    ]
}

fn events_of(steps: &[(u64, Step)]) -> Vec<Event> {
    let introduce = |tid| EventKind::Thread(Arc::new(Thread { tid, ..Thread::default() }));
    let (priority, target_cpu, current) = (Priority(120), Cpu(0), Tid::IDLE);
    let wake = |tid, stage, throttled| {
        let context = WakeContext::Task;
        EventKind::Wake(Wake { stage, tid, priority, target_cpu, throttled, current, context })
    };
    let mut alive: Vec<_> = (0..5).map(Tid).collect();
    let mut unborn = (5..TIDS as i32).map(Tid);
    let (mut time, mut on_cpu) = (START, BTreeMap::new());
    // The kernel's accounting has every CPU from the start, so each gets an event there.
    let opening = alive.iter().zip((0..CPUS).cycle());
    let opening = opening.map(|(&tid, cpu)| Event { time, cpu: Cpu(cpu), kind: introduce(tid) });
    let mut events: Vec<_> = opening.collect();
    for (pause, step) in steps {
        time = time + Nanos(*pause);
        let mut push = |cpu, kind| events.push(Event { time, cpu: Cpu(cpu), kind });
        match *step {
            Step::Switch { cpu, unseen, state, next } => {
                let expected = on_cpu.get(&cpu).filter(|tid| alive.contains(tid));
                let prev = *unseen.map(|i| i.get(&alive)).or(expected).unwrap_or(&Tid::IDLE);
                alive.retain(|&tid| tid != prev || tid == Tid::IDLE || !state.is_final());
                let next = *next.get(&alive);
                on_cpu.insert(cpu, next);
                let (prev_priority, next_priority) = (priority, priority);
                let switch = Switch { prev, prev_priority, state, next, next_priority };
                push(cpu, EventKind::Switch(switch));
            }
            Step::Wake { thread, stage, throttled } => {
                push(0, wake(*thread.get(&alive), stage, throttled))
            }
            Step::List { thread, activity } => {
                push(0, EventKind::Listed { tid: *thread.get(&alive), activity })
            }
            Step::Create => {
                let Some(tid) = unborn.next() else { continue };
                alive.push(tid);
                push(0, introduce(tid));
                push(0, wake(tid, WakeStage::New, false));
            }
        }
    }
    events
}

#[derive(Debug, Default, PartialEq)]
struct Outcome {
    /// Wait, delay and run.
    slices: Vec<[Option<Nanos>; 3]>,
    unknown_slices: u64,
    totals: BTreeMap<Tid, Totals>,
}

struct Case {
    events: Vec<Event>,
    ready: Ready,
    waits: RangeInclusive<Nanos>,
    end: Timestamp,
}

fn by_rust(case: &Case) -> Outcome {
    let totals = Some(TotalsRequest { distribution: None, waits: case.waits.clone() });
    let request = Request { totals, slices: Some(SliceFilter::default()), ..Request::default() };
    let mut accountant = Accountant::new(&request, Some(case.ready), START, START);
    let mut batch = Batch::default();
    case.events.iter().for_each(|event| accountant.apply(event, &mut batch));
    let unknown_slices = accountant.checkpoint(case.end, &mut batch);
    let slices = batch.events.iter().filter_map(|event| match event.kind {
        EventKind::Slice(slice) => Some([slice.wait, slice.delay, slice.run]),
        _ => None,
    });
    let totals = batch.threads.into_iter().map(|each| (each.thread.tid, each.totals)).collect();
    Outcome { slices: slices.collect(), unknown_slices, totals }
}

/// Whether the thread's last switch is onto a CPU that another task then leaves. The kernel's
/// accounting ends no interval there, and leaves the open one to user space.
fn is_displaced(tid: Tid, events: &[Event]) -> bool {
    let mut switched_later = Vec::new();
    for event in events.iter().rev() {
        match event.kind {
            EventKind::Switch(switch) if switch.next == tid => {
                return switched_later.contains(&event.cpu);
            }
            EventKind::Switch(switch) if switch.prev == tid => return false,
            EventKind::Switch(_) => switched_later.push(event.cpu),
            _ => {}
        }
    }
    false
}

struct Host(TempDir);

impl Host {
    fn compile() -> Self {
        let directory = TempDir::new().unwrap();
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/account_host.c");
        let mut clang = Command::new(std::env::var_os("CLANG").unwrap_or("clang".into()));
        clang.args(["-O2", "-Wall", "-Werror", source, "-o"]).arg(directory.path().join("host"));
        assert!(clang.status().unwrap().success());
        Self(directory)
    }

    fn run(&self, rules: [u64; 4], script: &str) -> (Vec<[u64; 4]>, Vec<types::slot>) {
        let mut command = Command::new(self.0.path().join("host"));
        command.args(rules.map(|rule| rule.to_string()));
        let mut host = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        host.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
        let output = host.wait_with_output().unwrap().stdout;
        let (words, slots) = output.split_at(output.len() - TIDS * size_of::<types::slot>());
        let words = words.chunks(size_of::<types::words>()).map(abi::copy_from::<types::words>);
        let slots = slots.chunks(size_of::<types::slot>()).map(abi::copy_from);
        (words.map(|words| words.word).collect(), slots.collect())
    }

    fn account(&self, case: &Case) -> Outcome {
        let at_waking = case.ready == Ready::Waking;
        let line = |event: &Event| {
            let (kind, tid, detail, next) = match event.kind {
                EventKind::Switch(switch) => ('s', switch.prev, switch.state as u8, switch.next.0),
                EventKind::Listed { tid, activity } => ('l', tid, activity as u8, 0),
                EventKind::Wake(wake) if wake.stage == WakeStage::New => ('n', wake.tid, 0, 0),
                EventKind::Wake(wake) if (wake.stage == WakeStage::Waking) == at_waking => {
                    ('w', wake.tid, wake.throttled.into(), 0)
                }
                _ => return None,
            };
            Some(format!("{kind} {} {tid} {detail} {next} {}\n", event.time.0, event.cpu))
        };
        let rules = [START.0, case.waits.start().0, case.waits.end().0, at_waking.into()];
        let (slices, slots) =
            self.run(rules, &case.events.iter().filter_map(line).collect::<String>());

        let mut outcome = Outcome::default();
        for [times @ .., unknown] in slices {
            outcome.slices.push(times.map(|time| (time != u64::MAX).then_some(Nanos(time))));
            outcome.unknown_slices += unknown;
        }
        let ledger = Ledger { from: START, waits: case.waits.clone() };
        for event in &case.events {
            let EventKind::Thread(thread) = &event.kind else { continue };
            let slot = &slots[thread.tid.0 as usize];
            let mut totals = totals_of(&slot.totals, START);
            if let Some(clock) = abi::clock(&slot.clock, START) {
                let is_displaced = thread.tid.is_thread() && is_displaced(thread.tid, &case.events);
                let open =
                    if is_displaced { clock.unknown(case.end) } else { clock.open(case.end) };
                outcome.unknown_slices += u64::from(open.damaged);
                ledger.add_open(&mut totals, &open);
            }
            if thread.tid.is_thread() && totals != Totals::default() {
                outcome.totals.insert(thread.tid, totals);
            }
        }
        outcome
    }
}

#[test]
fn the_kernel_and_imports_account_alike() {
    let host = Host::compile();
    let cases = (
        prop::collection::vec((0..40u64, step()), 1..80),
        select(&[Ready::Wakeup, Ready::Waking][..]),
        select(&[(0, u64::MAX), (30, 200)][..]),
    );
    let (rng_seed, failure_persistence) = (RngSeed::Fixed(3), None);
    let config =
        ProptestConfig { cases: 1_500, rng_seed, failure_persistence, ..Default::default() };
    let verdict = TestRunner::new(config).run(&cases, |(steps, ready, (shortest, longest))| {
        let events = events_of(&steps);
        let end = events[events.len() - 1].time + Nanos(7);
        let case = Case { events, ready, waits: Nanos(shortest)..=Nanos(longest), end };
        prop_assert_eq!(host.account(&case), by_rust(&case), "{:?}", case.events);
        Ok(())
    });
    verdict.unwrap_or_else(|failure| panic!("{failure}"));
}

#[test]
fn the_kernel_and_imports_share_their_buckets() {
    let edges = (0..=Bucket::of(Nanos::MAX).0).map(|index| Bucket(index).start());
    let times: Vec<_> = edges.flat_map(|start| [start - Nanos(1), start]).collect();
    let host = Host::compile();
    // A few at a time, so that neither pipe fills.
    for times in times.chunks(256) {
        let script: String = times.iter().map(|time| format!("b {} 0 0 0 0\n", time.0)).collect();
        let theirs: Vec<_> = host.run([0; 4], &script).0.iter().map(|words| words[0]).collect();
        let ours: Vec<_> = times.iter().map(|&time| u64::from(Bucket::of(time).0)).collect();
        assert_eq!(theirs, ours);
    }
}
