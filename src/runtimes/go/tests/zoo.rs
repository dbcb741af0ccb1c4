//! The reader on saved snapshots of `goroutines zoo`, from tests/workloads.

use std::sync::Arc;

use super::super::reader::Reader;
use super::super::saved::SavedProcess;
use super::super::sweep::Sweep;
use crate::model::{Resource, TaskSample, TaskState, Timestamp};

struct Zoo {
    name: String,
    process: SavedProcess,
    reader: Reader,
    sweep: Sweep,
}

fn zoos() -> Vec<Zoo> {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/go"));
    let zoos = files.unwrap().map(|file| {
        let file = file.unwrap();
        let process = SavedProcess::load(&std::fs::read(file.path()).unwrap());
        let program = Box::new(Arc::clone(&process.program));
        let mut reader = Reader::new(program, &process.memory).unwrap();
        let sweep = reader.sweep(&process.memory, Timestamp(1), 0).unwrap();
        Zoo { name: file.file_name().into_string().unwrap(), process, reader, sweep }
    });
    let zoos: Vec<Zoo> = zoos.collect();
    assert!(zoos.len() >= 3);
    zoos
}

impl Zoo {
    /// The one goroutine that began in this function, or has it in its stack.
    fn sample(&self, function: &str) -> &TaskSample {
        let functions = &self.process.program.functions;
        let is_in_it = |&at: &u64| functions.range(..=at).next_back().unwrap().1.name == function;
        let is_it = |sample: &&TaskSample| {
            let calls = &self.sweep.stacks[sample.stack.unwrap()];
            &*sample.entry == function || calls.addresses.iter().any(is_in_it)
        };
        let found: Vec<_> = self.sweep.samples.iter().filter(is_it).collect();
        assert_eq!(found.len(), 1, "{}: {function} in {:#?}", self.name, self.sweep.samples);
        found[0]
    }

    fn awaited_by(&self, function: &str) -> &Resource {
        let index = self.sample(function).resource;
        &self.sweep.resources[index.unwrap_or_else(|| panic!("{}: {function}", self.name))]
    }
}

#[test]
fn each_wait_is_told_and_each_stack_is_whole() {
    for zoo in zoos() {
        for (function, state) in [
            ("main.main", TaskState::Sleep),
            ("main.balance", TaskState::Mutex),
            ("main.(*store).rebuildIndex", TaskState::RwLock),
            ("main.(*store).readTable", TaskState::RwLock),
            ("main.enqueue", TaskState::Send),
            ("main.enqueueOrQuit", TaskState::Send),
            ("main.awaitJob", TaskState::Receive),
            ("main.awaitCondition", TaskState::Condition),
            ("main.awaitGroup", TaskState::Join),
            ("main.blockInKernel", TaskState::SystemCall),
            ("main.readFrom", TaskState::Read),
            ("main.flood", TaskState::Write),
            ("main.fetch", TaskState::Answer),
            ("main.borrow", TaskState::Slot),
            ("net/http.Serve", TaskState::Client),
            ("net/http.(*conn).serve", TaskState::Client),
        ] {
            assert_eq!(zoo.sample(function).state, state, "{}: {function}", zoo.name);
        }
        assert!(zoo.sweep.stacks.iter().all(|calls| calls.whole), "{}", zoo.name);
        let is_runtimes = |sample: &TaskSample| sample.entry.starts_with("runtime.");
        assert!(!zoo.sweep.samples.iter().any(is_runtimes), "{}", zoo.name);
        assert!(zoo.reader.sees_pauses(), "{}", zoo.name);
    }
}

/// Beside each holder there is a goroutine that has let go, or that holds a similar lock.
#[test]
fn each_lock_and_queue_has_its_holder_and_no_other() {
    for zoo in zoos() {
        for (waiter, holder) in [
            ("main.balance", "main.commit"),
            ("main.(*store).wantFirst", "main.(*store).holdFirst"),
            ("main.(*store).wantSecond", "main.(*store).holdSecond"),
            ("main.(*store).rebuildIndex", "main.(*store).scanIndex"),
            ("main.(*store).readTable", "main.(*store).holdTable"),
            ("main.enqueue", "main.drain"),
            ("main.enqueueOrQuit", "main.drain"),
        ] {
            let holders = &zoo.awaited_by(waiter).holders;
            let seen: Vec<_> = holders.iter().map(|each| (&*each.entry, each.state)).collect();
            assert_eq!(seen, [(holder, TaskState::Sleep)], "{}: {waiter}", zoo.name);
            assert!(holders[0].id.is_some(), "{}: {waiter}", zoo.name);
        }
    }
}

#[test]
fn peers_channels_and_variables_are_described() {
    for zoo in zoos() {
        let peer = zoo.awaited_by("main.readFrom").name.as_ref().unwrap();
        assert!(peer.strip_prefix("127.0.0.1:").unwrap().parse::<u16>().unwrap() > 0);
        assert_eq!(zoo.awaited_by("main.flood").name.as_ref(), Some(peer), "{}", zoo.name);
        assert_eq!(zoo.awaited_by("main.fetch").name.as_ref(), Some(peer), "{}", zoo.name);
        assert_eq!(zoo.awaited_by("main.enqueue").capacity, Some(2), "{}", zoo.name);
        let variable = (!zoo.name.contains("stripped")).then_some("main.ledgerLock");
        assert_eq!(zoo.awaited_by("main.balance").name.as_deref(), variable, "{}", zoo.name);
    }
}

#[test]
fn a_goroutine_that_has_not_moved_stays_in_its_wait() {
    for mut zoo in zoos() {
        let later = zoo.reader.sweep(&zoo.process.memory, Timestamp(2), 0).unwrap();
        let mut parked = later.samples.iter().filter(|sample| sample.state.is_off_thread());
        assert!(parked.all(|sample| sample.since == Some(Timestamp(1))), "{}", zoo.name);
        assert!(zoo.sweep.samples.iter().all(|sample| sample.since.is_none()));
        assert_eq!(later.samples.len(), zoo.sweep.samples.len());
    }
}
