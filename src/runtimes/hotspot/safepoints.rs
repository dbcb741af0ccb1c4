//! Reads a JVM's running totals of its safepoints and collections.

use super::counters;
use super::tables::{Exports, Missing, Tables, c_string};
use crate::model::{Nanos, Timestamp};
use crate::symbols::Memory;

const MAX_COLLECTORS: usize = 8;
/// There are about a hundred kinds of operation.
const MAX_OPERATIONS: u32 = 256;

/// The totals at one time.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    /// With the one that is under way.
    pub safepoints: u64,
    /// Of those that have ended, from when all threads had stopped. It leaves out `time_to_stop`.
    pub time: Nanos,
    pub time_to_stop: Nanos,
    pub collectors: Vec<CollectorTotals>,
    /// These three are known only if libjvm has its symbols.
    pub is_stopped: Option<bool>,
    pub last_operation: Option<String>,
    pub last_end: Option<Timestamp>,
}

#[derive(Clone, Debug, Default)]
pub struct CollectorTotals {
    pub name: String,
    /// Of the collections that have ended.
    pub count: u64,
    pub time: Nanos,
    /// That of the last one, unless another is under way.
    pub last_length: Option<Nanos>,
    pub is_running: bool,
}

/// The addresses of the totals. On Linux their times are in nanoseconds.
pub struct Safepoints {
    count: u64,
    time: u64,
    time_to_stop: u64,
    collectors: Vec<Collector>,
    state: Option<u64>,
    operation: Option<u64>,
    operation_names: Option<u64>,
    last_end: Option<u64>,
}

struct Collector {
    name: String,
    starts: u64,
    time: u64,
    last_start: u64,
    last_end: u64,
}

impl Safepoints {
    pub fn find(
        tables: &Tables,
        symbols: Exports<'_>,
        memory: &dyn Memory,
    ) -> Result<Self, Missing> {
        let counters = counters::find(tables, memory)?;
        let counter = |name: &str| counters.get(name).copied().ok_or_else(|| Missing(name.into()));
        let collector = |index| {
            let counter = |name| counter(&format!("sun.gc.collector.{index}.{name}")).ok();
            // A collector with another name also counts the time in which it runs concurrently.
            let name = c_string(counter("name")?, memory)?.strip_suffix(" pauses")?.to_owned();
            Some(Collector {
                name,
                starts: counter("invocations")?,
                time: counter("time")?,
                last_start: counter("lastEntryTime")?,
                last_end: counter("lastExitTime")?,
            })
        };
        Ok(Self {
            count: counter("sun.rt.safepoints")?,
            time: counter("sun.rt.safepointTime")?,
            time_to_stop: counter("sun.rt.safepointSyncTime")?,
            collectors: (0..MAX_COLLECTORS).filter_map(collector).collect(),
            state: symbols("_ZN20SafepointSynchronize6_stateE"),
            operation: symbols("_ZN16SafepointTracing13_current_typeE"),
            operation_names: symbols("_ZN12VM_Operation6_namesE"),
            last_end: symbols("_ZN16SafepointTracing27_last_safepoint_end_time_nsE"),
        })
    }

    pub fn read(&self, memory: &dyn Memory) -> Option<Totals> {
        Some(Totals {
            safepoints: memory.word(self.count)?,
            time: Nanos(memory.word(self.time)?),
            time_to_stop: Nanos(memory.word(self.time_to_stop)?),
            collectors: self
                .collectors
                .iter()
                .map(|each| each.read(memory))
                .collect::<Option<_>>()?,
            is_stopped: self.state.and_then(|at| memory.u32(at)).map(|state| state != 0),
            last_operation: self.last_operation(memory),
            last_end: self.last_end.and_then(|at| memory.word(at)).map(Timestamp),
        })
    }

    fn last_operation(&self, memory: &dyn Memory) -> Option<String> {
        let kind = memory.u32(self.operation?).filter(|&kind| kind < MAX_OPERATIONS)?;
        c_string(memory.word(self.operation_names?.wrapping_add(8 * u64::from(kind)))?, memory)
    }
}

impl Collector {
    fn read(&self, memory: &dyn Memory) -> Option<CollectorTotals> {
        let last_length = memory.word(self.last_end)?.checked_sub(memory.word(self.last_start)?);
        let is_running = last_length.is_none();
        Some(CollectorTotals {
            name: self.name.clone(),
            count: memory.word(self.starts)?.saturating_sub(is_running.into()),
            time: Nanos(memory.word(self.time)?),
            last_length: last_length.map(Nanos),
            is_running,
        })
    }
}
