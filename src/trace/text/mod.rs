//! Reads the text of `perf script`, ftrace and `trace-cmd report`.
//!
//! Lines may come in any order, so the whole trace is read and sorted before its first event.

mod body;
mod line;

use std::io::{BufRead, BufReader, Read};

use anyhow::{Result, bail};
use encoding_rs_io::DecodeReaderBytesBuilder;
use rustc_hash::FxHashMap;

use super::import::{Gaps, HOW_TO_RECORD, Importer, NAMESPACE_NOTICE, Raw, RawKind, Task};
use super::{BATCH_EVENTS, Source, Summary};
use crate::model::{Event, Header, State, Tid, WakeStage};
use line::Line;

const MAX_LINE_BYTES: u64 = 1 << 20;
const MAX_TEXT_BYTES: u64 = 4 << 30;

const NOT_A_CAPTURE: &str = "it is not a peeka recording, a perf.data, or the text of a trace";

#[derive(Default)]
pub struct Reader {
    header: Header,
    summary: Summary,
    importer: Importer,
    events: Vec<Raw>,
    delivered: usize,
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
        reader.events.sort_by_key(|raw| raw.time);
        reader.header.start = reader.events[0].time;
        reader.follow(&clues);
        Ok(reader)
    }

    fn read_lines(&mut self, mut text: impl BufRead) -> Result<Clues> {
        if text.fill_buf()?.iter().take(256).any(|&byte| byte == 0) {
            bail!("{NOT_A_CAPTURE}");
        }
        let (mut clues, mut gaps) = (Clues::default(), Gaps::default());
        let (mut bytes, mut total) = (Vec::new(), 0);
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
            }
            for line in String::from_utf8_lossy(&bytes).split('\r') {
                match line::parse(line, &mut self.importer, &mut clues) {
                    Line::Event(tracepoint, raw) => {
                        tracepoint.add_to(&mut self.header.contents);
                        self.summary.end = self.summary.end.max(raw.time);
                        self.events.extend(gaps.pass(raw.cpu, raw.time));
                        self.events.push(raw);
                    }
                    Line::Lost(cpu, events) => gaps.lose(cpu, events),
                    Line::Unread => {
                        self.summary.unread_lines += 1;
                        clues.first_unread_line.get_or_insert(number);
                    }
                    Line::Other => {}
                }
            }
        }
        self.events.extend(gaps.close(self.summary.end));
        Ok(clues)
    }

    fn follow(&mut self, clues: &Clues) {
        let notices = &mut self.summary.notices;
        notices.extend(clues.first_unread_line.map(|n| format!("The first unread line is {n}.")));
        if clues.overwritten {
            notices.push(
                "ftrace overwrote its oldest events, so some CPUs begin later than others.".into(),
            );
        }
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
