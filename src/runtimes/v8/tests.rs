//! Reads saved snapshots of each version of Node.
//!
//! To save them again: `make nodes`, then `cargo test --bins save_snapshots -- --ignored`.

use std::cell::RefCell;
use std::fmt::Write;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use super::constants::{Constants, MAJOR_VERSION};
use super::fixtures::{SNAPSHOTS, Saved, SavedMemory};
use super::frames::{Frame, FrameReader, Meaning};
use super::heap::Heap;
use super::layout::Layout;
use crate::symbols::{Elf, ManagedFunction, Mapping, Memory};

const WORKLOAD: &str = include_str!("../../../tests/workloads/tiers.js");
const UNKNOWN: &str = "[unknown function]";
const CALLS: [&str; 10] = [
    "innermost",
    "größe待つ",
    "<anonymous tiers.js:25>",
    "store.inferred",
    "inlinedTwice",
    "inlinedOnce",
    "optimised",
    "baseline",
    "crowded",
    "outermost",
];

fn functions(meanings: &[Meaning]) -> Vec<&ManagedFunction> {
    let calls = meanings.iter().flat_map(|meaning| match meaning {
        Meaning::Calls(calls) => &calls[..],
        _ => &[],
    });
    calls.map(|function| &**function).collect()
}

fn names(meanings: &[Meaning]) -> Vec<&str> {
    functions(meanings).into_iter().map(|function| &*function.name).collect()
}

/// The frame of the function with this name.
fn frame_of(saved: &Saved, name: &str) -> Frame {
    let meanings = saved.read_with(&mut FrameReader::default(), &saved.memory);
    let index = meanings.chunks(1).position(|meaning| names(meaning).contains(&name));
    saved.frames[index.unwrap()]
}

fn closure_of(saved: &Saved, name: &str) -> u64 {
    saved.memory.word(frame_of(saved, name).fp - 16).unwrap() - 1
}

#[test]
fn every_tier_has_names_files_and_lines() {
    for saved in SNAPSHOTS.map(Saved::parse) {
        let meanings = saved.read_with(&mut FrameReader::default(), &saved.memory);
        assert_eq!(names(&meanings), CALLS);
        for function in functions(&meanings) {
            assert_eq!(function.inlined, function.name.starts_with("inlined"), "{function:?}");
            if function.name == "crowded" {
                assert_eq!((&function.file, function.first_line), (&None, Some(1)));
                continue;
            }
            assert!(function.file.as_ref().unwrap().ends_with("/tiers.js"), "{function:?}");
            let line = WORKLOAD.lines().nth(function.first_line.unwrap() as usize - 1).unwrap();
            let text = if function.name.starts_with('<') { "=>" } else { &function.name };
            assert!(line.contains(text) && !line.contains("return i"), "{function:?} at {line}");
        }
    }
}

#[test]
fn a_closure_that_another_has_replaced_lends_no_name() {
    for saved in SNAPSHOTS.map(Saved::parse) {
        let shared = Layout::of(&saved.constants).unwrap().closure.shared;
        let moved = closure_of(&saved, "<anonymous tiers.js:25>");
        let other = closure_of(&saved, "outermost");
        let mut now = saved.memory.clone();
        let other_function = saved.memory.word(other + shared).unwrap();
        now.bytes.extend((moved + shared..).zip(other_function.to_le_bytes()));

        let mut expected = CALLS;
        expected[2] = UNKNOWN;
        assert_eq!(names(&saved.read_with(&mut FrameReader::default(), &now)), expected);
    }
}

#[test]
fn a_function_that_was_seen_before_is_named_without_its_closure() {
    for saved in SNAPSHOTS.map(Saved::parse) {
        let mut now = saved.memory.clone();
        for name in ["innermost", "optimised", "baseline"] {
            now.bytes.extend((closure_of(&saved, name)..).zip([0; 48]));
        }
        let mut reader = FrameReader::default();
        saved.read_with(&mut reader, &saved.memory);
        assert_eq!(names(&saved.read_with(&mut reader, &now)), CALLS);
    }
}

#[test]
fn code_that_has_not_built_its_frame_yet_runs_above_its_caller() {
    for mut saved in SNAPSHOTS.map(Saved::parse) {
        let compiled_at = frame_of(&saved, "optimised").compiled_at;
        let caller = frame_of(&saved, "baseline");
        saved.frames = vec![Frame { compiled_at, may_be_callers: true, ..caller }];
        let meanings = saved.read_with(&mut FrameReader::default(), &saved.memory);
        assert!(names(&meanings).ends_with(&["optimised", "baseline"]), "{meanings:?}");
    }
}

#[test]
fn a_builtin_without_a_frame_runs_in_the_code_that_called_it() {
    for mut saved in SNAPSHOTS.map(Saved::parse) {
        let caller = frame_of(&saved, "optimised");
        let nearest_call = caller.compiled_at;
        saved.frames =
            vec![Frame { compiled_at: None, may_be_callers: true, nearest_call, ..caller }];
        let meanings = saved.read_with(&mut FrameReader::default(), &saved.memory);
        assert_eq!(names(&meanings), ["inlinedTwice", "inlinedOnce", "optimised"]);
    }
}

#[test]
fn after_an_exit_only_frames_that_were_read_before_have_names() {
    for saved in SNAPSHOTS.map(Saved::parse) {
        let gone = SavedMemory::default();
        let mut reader = FrameReader::default();
        assert!(names(&saved.read_with(&mut reader, &gone)).iter().all(|name| *name == UNKNOWN));
        assert!(reader.has_missed_memory);

        let mut reader = FrameReader::default();
        saved.read_with(&mut reader, &saved.memory);
        assert_eq!(names(&saved.read_with(&mut reader, &gone)), CALLS);
        assert!(!reader.has_missed_memory);
    }
}

#[test]
fn other_versions_and_compressed_pointers_are_refused() {
    for (name, value) in [(MAJOR_VERSION, 15), ("TaggedSize", 4)] {
        let mut constants = Saved::parse(SNAPSHOTS[3]).constants;
        assert!(Layout::of(&constants).is_some());
        constants.by_name.insert(name.into(), value);
        assert!(Layout::of(&constants).is_none());
    }
}

/// A process's memory, which keeps a copy of all that is read.
struct Recorder {
    file: File,
    copy: RefCell<SavedMemory>,
}

impl Memory for Recorder {
    fn word(&self, address: u64) -> Option<u64> {
        Some(u64::from_le_bytes(*self.bytes(address, 8)?.first_chunk()?))
    }

    fn read(&self, address: u64, bytes: &mut [u8]) -> Option<()> {
        self.file.read_exact_at(bytes, address).ok()?;
        self.copy.borrow_mut().bytes.extend((address..).zip(bytes.iter().copied()));
        Some(())
    }
}

/// The frames of a waiting main thread, from the first long chain of frame pointers in its stack.
fn frames_in(pid: u32, memory: &dyn Memory) -> Vec<Frame> {
    let call = fs::read_to_string(format!("/proc/{pid}/syscall")).unwrap();
    let sp = u64::from_str_radix(&call.split(' ').rev().nth(1).unwrap()[2..], 16).unwrap();
    let chain = |start: u64| -> Vec<u64> {
        let next = |&fp: &u64| memory.word(fp).filter(|&next| fp < next && next < fp + 0x4000);
        std::iter::successors(Some(start), next).collect()
    };
    let chain = (sp..).step_by(8).map(chain).find(|chain| chain.len() > 20).unwrap();
    let mappings = Mapping::list(pid).unwrap();
    let is_compiled = |address: &u64| {
        mappings.iter().any(|(each, _)| each.file.inode == 0 && each.range.contains(address))
    };
    let frame = |pair: &[u64]| Frame {
        compiled_at: Some(memory.word(pair[0] + 8).unwrap().wrapping_sub(1)).filter(is_compiled),
        sp: pair[0] + 16,
        fp: pair[1],
        may_be_callers: false,
        nearest_call: None,
    };
    chain.windows(2).map(frame).collect()
}

/// Only the constants that a layout cannot do without.
fn needed_constants(pid: u32) -> Constants {
    let mappings = Mapping::list(pid).unwrap();
    let of_file = |path: &Path| Constants::of(&Elf::new(File::open(path).ok()?).ok()?);
    let mut constants = mappings.iter().find_map(|(mapping, _)| of_file(&mapping.path)).unwrap();
    for (name, value) in constants.by_name.clone() {
        constants.by_name.remove(&name);
        if Layout::of(&constants).is_none() {
            constants.by_name.insert(name, value);
        }
    }
    constants
}

fn snapshot_of(pid: u32) -> String {
    let constants = needed_constants(pid);
    let layout = Layout::of(&constants).unwrap();
    let file = File::open(format!("/proc/{pid}/mem")).unwrap();
    let memory = Recorder { file, copy: RefCell::default() };
    let heap = Heap { memory: &memory, layout: &layout };

    let all = frames_in(pid, &memory);
    let index_of = |name: &str| {
        let is_it =
            |&frame: &Frame| names(&[FrameReader::default().read(heap, frame, &memory)]) == [name];
        all.iter().position(is_it).unwrap_or_else(|| panic!("no frame is {name}"))
    };
    let frames = &all[index_of("innermost")..=index_of("outermost")];
    memory.copy.take();

    let mut text = String::new();
    for (name, value) in &constants.by_name {
        writeln!(text, "constant {name} {value}").unwrap();
    }
    for &frame in frames {
        FrameReader::default().read(heap, frame, &memory);
        let address = frame.compiled_at.map(|address| format!(" {address:x}")).unwrap_or_default();
        writeln!(text, "frame {:x} {:x}{address}", frame.sp, frame.fp).unwrap();
    }
    let bytes = Vec::from_iter(memory.copy.take().bytes);
    for run in bytes.chunk_by(|(address, _), (next, _)| address + 1 == *next) {
        let digits: String = run.iter().map(|(_, byte)| format!("{byte:02x}")).collect();
        let (address, _) = run[0];
        writeln!(text, "memory {address:x} {digits}").unwrap();
    }
    text
}

#[test]
#[ignore = "it writes the snapshots"]
fn save_snapshots() {
    let project = Path::new(env!("CARGO_MANIFEST_DIR"));
    // A snapshot holds the script's path, which should tell nothing of this machine.
    let directory = tempfile::tempdir().unwrap();
    let script = directory.path().join("tiers.js");
    fs::write(&script, WORKLOAD).unwrap();
    for version in [20, 22, 24, 26] {
        let mut node = Command::new(project.join(format!("target/nodes/{version}/bin/node")));
        let mut node = node.arg(&script).arg("20000").stderr(Stdio::piped()).spawn().unwrap();
        BufReader::new(node.stderr.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        std::thread::sleep(Duration::from_millis(200));
        let path = project.join(format!("tests/fixtures/v8/node{version}.txt"));
        fs::write(path, snapshot_of(node.id())).unwrap();
        node.kill().unwrap();
        node.wait().unwrap();
    }
}
