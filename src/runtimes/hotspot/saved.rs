//! A saved JVM, which the tests and the fuzzer read in place of a live one.
//!
//! It is tests/workloads/Frames.java on x86-64, as compressed lines of text. It has only the memory
//! around what was read. `tests::save` makes it.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use super::vm::Vm;
use super::waits::WaitReader;
use crate::model::{Address, Site, Tid};
use crate::runtimes::threads::{RuntimeWait, Waiter};
use crate::symbols::{Cursor, Memory, Place, Registers, Snapshot, Step, UserStack};

/// JDK 17 with G1, JDK 21 with Parallel and plain references, and JDK 25 with ZGC and compact
/// headers.
pub const FILES: [&[u8]; 3] = [
    include_bytes!("../../../tests/fixtures/hotspot/17.zst"),
    include_bytes!("../../../tests/fixtures/hotspot/21.zst"),
    include_bytes!("../../../tests/fixtures/hotspot/25.zst"),
];

/// By their addresses.
#[derive(Default)]
pub struct Words(pub BTreeMap<u64, u64>);

impl Memory for Words {
    fn word(&self, address: u64) -> Option<u64> {
        if address.is_multiple_of(8) {
            return self.0.get(&address).copied();
        }
        let mut bytes = [0; 8];
        self.read(address, &mut bytes)?;
        Some(u64::from_ne_bytes(bytes))
    }
}

/// Other memory with some words changed. It notes the addresses that are read.
pub struct Altered<'a> {
    pub original: &'a dyn Memory,
    pub changes: BTreeMap<u64, u64>,
    pub read: RefCell<BTreeSet<u64>>,
}

impl<'a> Altered<'a> {
    pub fn new(original: &'a dyn Memory) -> Self {
        Self { original, changes: BTreeMap::new(), read: RefCell::default() }
    }
}

impl Memory for Altered<'_> {
    fn word(&self, address: u64) -> Option<u64> {
        self.read.borrow_mut().insert(address);
        self.changes.get(&address).copied().or_else(|| self.original.word(address))
    }
}

#[derive(Default)]
pub struct SavedThread {
    pub name: String,
    pub tid: Tid,
    /// The futex that it is blocked on, or 0 if it is running.
    pub futex: u64,
    /// As in the kernel's `pt_regs`. For a blocked thread they are those of its last Java frame.
    pub registers: Vec<u64>,
    pub stack: Words,
    /// What `jstack` gave for it, as `Frames.outer:71`.
    pub frames_by_jstack: Vec<String>,
}

#[derive(Default)]
pub struct SavedJvm {
    pub symbols: BTreeMap<String, u64>,
    pub memory: Words,
    pub threads: Vec<SavedThread>,
}

impl SavedJvm {
    pub fn parse(compressed: &[u8]) -> Self {
        let text = zstd::decode_all(compressed).expect("a saved JVM is compressed");
        let number = |digits: &str| u64::from_str_radix(digits, 16).expect("a number");
        let mut jvm = Self::default();
        for line in String::from_utf8_lossy(&text).lines() {
            let words: Vec<&str> = line.split(' ').collect();
            let numbers = || words[1..].iter().copied().map(number);
            let run = || (number(words[1])..).step_by(8).zip(numbers().skip(1));
            match (words[0], jvm.threads.last_mut()) {
                ("symbol", _) => _ = jvm.symbols.insert(words[1].into(), number(words[2])),
                ("memory", _) => jvm.memory.0.extend(run()),
                ("thread", _) => jvm.threads.push(SavedThread {
                    name: words[1].into(),
                    tid: Tid(number(words[2]) as i32),
                    futex: number(words[3]),
                    ..SavedThread::default()
                }),
                ("registers", Some(thread)) => thread.registers = numbers().collect(),
                ("stack", Some(thread)) => thread.stack.0.extend(run()),
                ("frame", Some(thread)) => thread.frames_by_jstack.push(words[1].into()),
                _ => panic!("a saved JVM has no line like {line}"),
            }
        }
        jvm
    }

    pub fn vm(&self, memory: &dyn Memory) -> Option<Vm> {
        Vm::read(&|name| self.symbols.get(name).copied(), memory).ok()
    }
}

/// What is read of a blocked thread.
pub struct Blocked {
    pub name: Option<String>,
    pub wait: Option<RuntimeWait>,
    pub lock_name: Option<String>,
}

impl SavedThread {
    /// Its innermost run of Java frames, as `Frames.outer:71`, and whether that reaches native code.
    pub fn walk(
        &self,
        vm: &Vm,
        stack: &dyn Memory,
        live_memory: &dyn Memory,
    ) -> (Vec<String>, bool) {
        let registers = Registers::from_saved(&self.registers);
        let snapshot = Snapshot {
            registers,
            memory: stack,
            live_memory,
            first_sp: 0,
            newborn: false,
            thread_pointer: 0,
            runtime_thread: None,
        };
        let start = if self.futex == 0 { Cursor::interrupted } else { Cursor::returned };
        let mut frames = UserStack::default();
        let step = vm.walk(&start(registers), &snapshot, &mut frames);
        let names = frames.places.iter().filter_map(|place| match place {
            Place::Managed(call) => Some(format!("{}:{}", call.name, call.line.unwrap_or(0))),
            _ => None,
        });
        (names.collect(), matches!(step, Some(Step::To(_))))
    }

    pub fn examine(
        &self,
        vm: &Vm,
        reader: &mut WaitReader,
        memory: &dyn Memory,
    ) -> Option<Blocked> {
        let objects = vm.objects(memory).ok()?;
        let comm = &self.name[..self.name.len().min(15)];
        let note = reader.present_note(objects, &(0..0), self.tid, Address(self.futex), memory);
        let waiter = Waiter { tid: self.tid, site: Site::default(), futex: Address(self.futex) };
        let wait = note.and_then(|note| reader.explain(objects, waiter, note, memory));
        let lock_name = match wait {
            Some(RuntimeWait::Object { address, .. }) => reader.lock_name(address),
            _ => None,
        };
        Some(Blocked { name: reader.name(objects, self.tid, comm, memory), wait, lock_name })
    }
}
