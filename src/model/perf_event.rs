//! The events that the kernel can count and sample on any architecture, under perf's names.

use std::sync::LazyLock;

use serde::Serialize;

/// The discriminants are the kernel's `perf_type_id`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PerfEventKind {
    Hardware = 0,
    Software = 1,
    Cache = 3,
}

#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct PerfEvent {
    pub name: String,
    pub alias: Option<&'static str>,
    pub kind: PerfEventKind,
    /// The kernel's number for it, within its kind.
    pub config: u64,
    pub description: String,
}

/// Config, name, alias and description.
type Row = (u64, &'static str, Option<&'static str>, &'static str);

const HARDWARE: [Row; 10] = [
    (0, "cycles", Some("cpu-cycles"), "CPU cycles, at the current frequency"),
    (1, "instructions", None, "Instructions retired"),
    (2, "cache-references", None, "Cache accesses, usually of the last level"),
    (3, "cache-misses", None, "Cache misses, usually of the last level"),
    (4, "branches", Some("branch-instructions"), "Branch instructions retired"),
    (5, "branch-misses", None, "Mispredicted branches"),
    (6, "bus-cycles", None, "Bus cycles"),
    (7, "stalled-cycles-frontend", Some("idle-cycles-frontend"), "Cycles with nothing to issue"),
    (8, "stalled-cycles-backend", Some("idle-cycles-backend"), "Cycles with nothing to retire"),
    (9, "ref-cycles", None, "CPU cycles, at a fixed reference frequency"),
];

const SOFTWARE: [Row; 10] = [
    (0, "cpu-clock", None, "Nanoseconds on a CPU, by its high-resolution timer"),
    (1, "task-clock", None, "Nanoseconds on a CPU, by the task's own clock"),
    (2, "page-faults", Some("faults"), "Page faults"),
    (3, "context-switches", Some("cs"), "Switches off a CPU, voluntary or not"),
    (4, "cpu-migrations", Some("migrations"), "Moves to another CPU"),
    (5, "minor-faults", None, "Page faults served from memory"),
    (6, "major-faults", None, "Page faults that needed I/O"),
    (7, "alignment-faults", None, "Unaligned accesses that the kernel mended"),
    (8, "emulation-faults", None, "Instructions that the kernel emulated"),
    (11, "cgroup-switches", None, "Context switches to a task in another cgroup"),
];

/// In the kernel's order.
const CACHES: [(&str, &str); 7] = [
    ("L1-dcache", "the level 1 data cache"),
    ("L1-icache", "the level 1 instruction cache"),
    ("LLC", "the last-level cache"),
    ("dTLB", "the data TLB"),
    ("iTLB", "the instruction TLB"),
    ("branch", "the branch predictor"),
    ("node", "the local NUMA node's memory"),
];

/// In the kernel's order: singular, plural, and as a description begins.
const CACHE_OPERATIONS: [[&str; 3]; 3] = [
    ["load", "loads", "Reads"],
    ["store", "stores", "Writes"],
    ["prefetch", "prefetches", "Prefetches"],
];

static CATALOGUE: LazyLock<Vec<PerfEvent>> = LazyLock::new(|| {
    let event = |kind, (config, name, alias, description): Row| PerfEvent {
        name: name.into(),
        alias,
        kind,
        config,
        description: description.into(),
    };
    let mut events = Vec::from(SOFTWARE.map(|row| event(PerfEventKind::Software, row)));
    events.extend(HARDWARE.map(|row| event(PerfEventKind::Hardware, row)));
    for (cache, (prefix, place)) in (0..).zip(CACHES) {
        for (operation, [one, many, what]) in (0..).zip(CACHE_OPERATIONS) {
            let results = [(0, many.to_owned(), "reach"), (1, format!("{one}-misses"), "miss")];
            events.extend(results.map(|(result, suffix, verb)| PerfEvent {
                name: format!("{prefix}-{suffix}"),
                alias: None,
                kind: PerfEventKind::Cache,
                config: cache | operation << 8 | result << 16,
                description: format!("{what} that {verb} {place}"),
            }));
        }
    }
    events
});

impl PerfEvent {
    pub fn all() -> &'static [Self] {
        &CATALOGUE
    }

    pub fn named(name: &str) -> Result<&'static Self, String> {
        let is_it = |event: &&Self| {
            let mut names = event.alias.into_iter().chain([&*event.name]);
            names.any(|known| known.eq_ignore_ascii_case(name))
        };
        Self::all()
            .iter()
            .find(is_it)
            .ok_or_else(|| "no such event; `peeka events` lists them".into())
    }

    /// It counts nanoseconds.
    pub fn is_clock(&self) -> bool {
        self.name.ends_with("-clock")
    }

    /// A counter that leaves out the kernel would always read 0.
    pub fn is_kernel_only(&self) -> bool {
        matches!(&*self.name, "context-switches" | "cpu-migrations" | "cgroup-switches")
    }
}

/// What counters read, added up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    pub count: u64,
    /// For how long they were to count, in nanoseconds.
    pub enabled: u64,
    /// For how long they did: less, if events took turns on the hardware.
    pub running: u64,
}

impl Reading {
    pub fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.enabled += other.enabled;
        self.running += other.running;
    }

    /// The count as if it had run throughout; `None` if it never had a turn.
    pub fn scaled(self) -> Option<u64> {
        if self.running >= self.enabled {
            return Some(self.count);
        }
        let whole = u128::from(self.count) * u128::from(self.enabled);
        whole.checked_div(self.running.into()).map(|count| count as u64)
    }

    pub fn running_share(self) -> f64 {
        if self.running >= self.enabled { 1.0 } else { self.running as f64 / self.enabled as f64 }
    }
}

/// Why an event has no count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Uncounted {
    NotSupported,
    NotPermitted,
}

/// One event's count, for one thread or for the whole target.
#[derive(Clone, Debug)]
pub struct Count {
    pub event: &'static PerfEvent,
    pub thread: Option<super::Thread>,
    pub reading: Result<Reading, Uncounted>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cache_events_have_the_kernels_numbers() {
        let config = |name| PerfEvent::named(name).unwrap().config;
        assert_eq!(config("L1-dcache-loads"), 0);
        assert_eq!(config("llc-store-misses"), 0x1_01_02);
    }

    #[test]
    fn a_multiplexed_count_is_scaled_and_one_without_a_turn_is_unknown() {
        assert_eq!(Reading { count: 500, enabled: 100, running: 25 }.scaled(), Some(2000));
        assert_eq!(Reading { count: 0, enabled: 100, running: 0 }.scaled(), None);
        assert_eq!(Reading::default().scaled(), Some(0), "a thread that never ran");
    }
}
