//! Reads the text of `perf script`, ftrace and `trace-cmd report`.
//!
//! Lines may come in any order, so the whole trace is read and sorted before its first event.

mod body;
mod chain;
mod columns;
mod line;

use std::io::{BufRead, BufReader, Read};

use anyhow::{Result, anyhow, bail};
use encoding_rs_io::DecodeReaderBytesBuilder;
use rustc_hash::{FxHashMap, FxHashSet};

use super::flaws::Flaws;
use super::import::{Gaps, HOW_TO_RECORD, Importer, NAMESPACE_NOTICE, Raw, RawKind, Task};
use super::{BATCH_EVENTS, Source, Summary};
use crate::model::{Event, Header, State, Tid, WakeStage};
use line::Line;

const MAX_LINE_BYTES: u64 = 1 << 20;
const MAX_TEXT_BYTES: u64 = 4 << 30;
/// A trace has some event within so many lines and bytes, even after a viewer's whole source.
const MAX_OPENING_LINES: u64 = 1 << 20;
const MAX_OPENING_BYTES: u64 = 64 << 20;

/// Memory is checked each time that so much more text has been read.
const BYTES_PER_MEMORY_CHECK: u64 = 4 << 20;
/// What must be left for the text up to the next check, and for the report.
const SPARE_MEMORY: usize = 64 << 20;
/// What each name takes anew when the tables of names grow.
const GROWTH_PER_NAME: usize = 128;
const OUT_OF_MEMORY: &str = "a text trace is sorted in memory, and there is not enough for this \
                             one; cut it, or give the perf.data itself";

const NOT_A_CAPTURE: &str = "it is not a peeka recording, a perf.data, or the text of a trace";

#[derive(Default)]
pub struct Reader {
    header: Header,
    summary: Summary,
    importer: Importer,
    events: Vec<Raw>,
    delivered: usize,
    has_wrapped: bool,
    /// The threads for which the text was filtered, if it was.
    followed: Option<FxHashSet<Tid>>,
}

/// What the lines tell about the trace as a whole.
#[derive(Default)]
struct Clues {
    first_unread_line: Option<u64>,
    /// The ids before an event are not those within it.
    in_namespace: bool,
    old_state_numbers: bool,
    overwritten: bool,
}

impl Reader {
    pub fn new(input: impl Read) -> Result<Self> {
        let mut reader = Self::default();
        reader.header.source = "text";
        let text = DecodeReaderBytesBuilder::new().strip_bom(true).build(input);
        let clues = reader.read_lines(BufReader::with_capacity(1 << 16, text))?;
        match clues.first_unread_line {
            _ if reader.header.contents.switches => {}
            Some(line) => bail!(
                "no sched_switch event is readable, and line {line} is the first that is not; \
                 each needs its CPU, its time in seconds and all its fields, on one line"
            ),
            None if reader.events.is_empty() => {
                bail!("{NOT_A_CAPTURE} with sched_switch events; {HOW_TO_RECORD}")
            }
            None => bail!("this trace has no sched_switch events; {HOW_TO_RECORD}"),
        }
        reader.sort()?;
        reader.followed = chain::followed_threads(&reader.events);
        if reader.followed.is_none() {
            chain::check_all_tasks(&reader.events)?;
        }
        reader.header.start = reader.events[0].time;
        reader.follow(&clues);
        Ok(reader)
    }

    pub fn flaws(&self) -> Flaws {
        let mut flaws = Flaws::default();
        flaws.check_states(&self.events);
        if let Some(followed) = &self.followed {
            flaws.follow_only(followed.clone());
        }
        // A filter leaves CPUs without events for as long as its threads are elsewhere.
        if self.followed.is_none() || self.has_wrapped {
            flaws.check_cpus(&self.events, self.has_wrapped);
        }
        flaws
    }

    fn sort(&mut self) -> Result<()> {
        if self.events.is_sorted_by_key(|raw| raw.time) {
            return Ok(());
        }
        let breaks_as_written = chain::count_breaks(&self.events);
        // The sort borrows half as much again.
        ensure_memory(size_of_val(&self.events[..]) / 2)?;
        self.events.sort_by_key(|raw| raw.time);
        chain::check_times(&self.events, breaks_as_written)
    }

    /// Makes room for an event and a loss. Doubling would give up with half of the memory unused.
    fn reserve_event(&mut self) -> Result<()> {
        if self.events.capacity() - self.events.len() < 2 {
            let more = BATCH_EVENTS.max(self.events.len() / 8);
            self.events.try_reserve_exact(more).map_err(|_| anyhow!(OUT_OF_MEMORY))?;
        }
        Ok(())
    }

    fn read_lines(&mut self, mut text: impl BufRead) -> Result<Clues> {
        if text.fill_buf()?.iter().take(256).any(|&byte| byte == 0) {
            bail!("{NOT_A_CAPTURE}");
        }
        let (mut clues, mut gaps) = (Clues::default(), Gaps::default());
        let (mut bytes, mut total) = (Vec::new(), 0);
        let mut has_any_event = false;
        let mut next_memory_check = BYTES_PER_MEMORY_CHECK;
        for number in 1.. {
            bytes.clear();
            let length = text.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes)? as u64;
            total += length;
            if length == 0 {
                break;
            } else if length == MAX_LINE_BYTES {
                bail!("line {number} is over 1 MiB long, so {NOT_A_CAPTURE}");
            } else if total > MAX_TEXT_BYTES {
                bail!("text traces are limited to 4 GiB; cut it, or give the perf.data itself");
            } else if !has_any_event && (number > MAX_OPENING_LINES || total > MAX_OPENING_BYTES) {
                bail!("its first {} lines have no event, so {NOT_A_CAPTURE}", number - 1);
            }
            if total >= next_memory_check {
                next_memory_check = total + BYTES_PER_MEMORY_CHECK;
                ensure_memory(SPARE_MEMORY + GROWTH_PER_NAME * self.importer.name_count())?;
            }
            for line in String::from_utf8_lossy(&bytes).split('\r') {
                has_any_event = has_any_event || line::is_any_event(line);
                match line::parse(line, &mut self.importer, &mut clues) {
                    Line::Event(tracepoint, raw) => {
                        self.reserve_event()?;
                        tracepoint.add_to(&mut self.header.contents);
                        self.summary.end = self.summary.end.max(raw.time);
                        self.events.extend(gaps.pass(raw.cpu, raw.time));
                        self.events.push(raw);
                    }
                    Line::Lost(cpu, events) => {
                        // This is how trace-cmd tells of overwritten events.
                        clues.overwritten |= !gaps.has_begun(cpu);
                        gaps.lose(cpu, events);
                    }
                    Line::Unread => {
                        self.summary.unread_lines += 1;
                        clues.first_unread_line.get_or_insert(number);
                    }
                    Line::Other => {}
                }
            }
        }
        for loss in gaps.close(self.summary.end) {
            self.reserve_event()?;
            self.events.push(loss);
        }
        Ok(clues)
    }

    fn follow(&mut self, clues: &Clues) {
        let notices = &mut self.summary.notices;
        notices.extend(clues.first_unread_line.map(|n| format!("The first unread line is {n}.")));
        self.has_wrapped = clues.overwritten;
        if clues.old_state_numbers {
            let parked = RawKind::Switch(State::Parked);
            for raw in self.events.iter_mut().filter(|raw| raw.kind == parked) {
                raw.kind = RawKind::Switch(State::Dead);
            }
        }
        if clues.in_namespace {
            notices.push(NAMESPACE_NOTICE.into());
            infer_current_tasks(&mut self.events);
        } else {
            backdate_pids(&mut self.events);
        }
    }
}

impl Source for Reader {
    fn header(&self) -> &Header {
        &self.header
    }

    fn read(&mut self, events: &mut Vec<Event>) -> Result<bool> {
        for raw in self.events[self.delivered..].iter().take(BATCH_EVENTS) {
            self.importer.convert(raw, events);
            self.delivered += 1;
        }
        Ok(self.delivered < self.events.len())
    }

    fn summary(&self) -> Summary {
        self.summary.clone()
    }
}

/// Fails if so many more bytes cannot be had. An ordinary allocation would abort the process.
fn ensure_memory(bytes: usize) -> Result<()> {
    let mut probe = Vec::<u8>::new();
    probe.try_reserve_exact(bytes).map_err(|_| anyhow!(OUT_OF_MEMORY))?;
    // The compiler may otherwise leave out an allocation that nothing uses.
    std::hint::black_box(&probe);
    Ok(())
}

/// Takes each event's current task from its CPU's last switch.
fn infer_current_tasks(events: &mut [Raw]) {
    let mut running = FxHashMap::default();
    for raw in events {
        if let RawKind::Switch(_) = raw.kind {
            raw.current.pid = None;
            running.insert(raw.cpu, raw.subject.tid);
        } else {
            raw.current = Task::unnamed(running.get(&raw.cpu).copied().unwrap_or(Tid::UNKNOWN));
        }
    }
}

/// A line has only the current task's pid, and a filter needs it from the task's first wait.
fn backdate_pids(events: &mut [Raw]) {
    let mut pids = FxHashMap::default();
    for raw in events.iter_mut().rev() {
        if let Some(pid) = raw.current.pid {
            pids.insert(raw.current.tid, pid);
        }
        raw.subject.pid = match raw.kind {
            RawKind::Wake(WakeStage::New, ..) => pids.remove(&raw.subject.tid),
            _ => pids.get(&raw.subject.tid).copied(),
        };
    }
}
