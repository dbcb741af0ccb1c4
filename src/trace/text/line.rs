//! Finds the event in a line of text, and the task on whose CPU it happened.

use super::body;
use super::columns::{columns, last_word};
use crate::model::{Cpu, Pid, Tid};
use crate::trace::import::{Importer, Name, Raw, RawKind, Task, Tracepoint, cpu_id, thread_id};
use crate::trace::unsorted::Clues;

/// The width to which the tools pad a task's name.
const NAME_COLUMN: usize = 16;

pub enum Line {
    Event(Raw),
    Lost(Cpu, u64),
    /// It names a tracepoint that matters, and cannot be read.
    Unread,
    Other,
}

pub(super) fn parse(line: &str, importer: &mut Importer, clues: &mut Clues) -> Line {
    if line.starts_with('#') {
        clues.overwritten |= tells_of_overwriting(line);
        return Line::Other;
    }
    let mut unread = false;
    for (at, _) in line.match_indices("sched_") {
        let Some((name, fields)) = line[at..].split_once(':') else { break };
        let Some(tracepoint) = Tracepoint::named(name) else { continue };
        let perf_columns = line[..at].strip_suffix("sched:");
        let read = columns(perf_columns.unwrap_or(&line[..at])).and_then(|columns| {
            let (comm, current) = match perf_columns {
                Some(_) => perf_task(columns.task),
                None => ftrace_task(columns.task),
            }
            .unwrap_or(("<...>", Task::unnamed(Tid::UNKNOWN)));
            let mut raw = body::parse(tracepoint, fields.trim(), &columns, importer, clues)?;
            if let RawKind::Switch(_) = raw.kind {
                clues.in_namespace |= ![raw.current.tid, Tid::UNKNOWN].contains(&current.tid);
                raw.current.pid = current.pid;
            } else {
                raw.current = Task { name: cached_name(comm, importer), ..current };
            }
            Some(raw)
        });
        match read {
            Some(raw) => return Line::Event(raw),
            // A note may mention a tracepoint too, but without columns or fields.
            None => {
                unread |=
                    [perf_columns.unwrap_or(&line[..at]), fields].map(looks_traced) != [false; 2]
            }
        }
    }
    match loss(line) {
        Some((cpu, events)) => Line::Lost(cpu, events),
        None if unread => Line::Unread,
        None => Line::Other,
    }
}

fn looks_traced(text: &str) -> bool {
    text.contains("comm=") || text.contains("==>") || columns(text).is_some()
}

/// `##### CPU 1 buffer started ####`, `# entries-in-buffer/entries-written: 900/2500`, or in
/// latency-format `# latency: 0 us, #900/2500, CPU#1`.
fn tells_of_overwriting(comment: &str) -> bool {
    let has_fewer_than_written = || {
        let (_, counts) =
            comment.split_once("entries-written:").or_else(|| comment.split_once(" us, #"))?;
        let (kept, written) = counts.split_whitespace().next()?.split_once('/')?;
        Some(kept.parse::<u64>().ok()? < written.trim_end_matches(',').parse().ok()?)
    };
    comment.contains("buffer started") || has_fewer_than_written() == Some(true)
}

/// Whether the line has the CPU and the time of some event, of the scheduler or not.
pub(super) fn is_any_event(line: &str) -> bool {
    // A name and its ids come first, and are short.
    line.match_indices(':').take(NAME_COLUMN).any(|(at, _)| columns(&line[..=at]).is_some())
}

/// `name tid` or `name pid/tid`.
pub(super) fn perf_task(text: &str) -> Option<(&str, Task)> {
    let (comm, ids) = last_word(text);
    let (pid, tid) = ids.split_once('/').unwrap_or(("", ids));
    Some((comm.trim_end(), task(pid, tid)?))
}

/// `name-tid`, perhaps followed by `( pid)` or `(-------)`.
fn ftrace_task(text: &str) -> Option<(&str, Task)> {
    let with_pid = text.strip_suffix(')').and_then(|text| text.rsplit_once('('));
    let (text, pid) = with_pid.unwrap_or((text, ""));
    let (comm, tid) = text.trim_end().rsplit_once('-')?;
    // What stands before the name's column is a buffer's name, or the mark of a quotation.
    let comm = &comm[comm.ceil_char_boundary(comm.len().saturating_sub(NAME_COLUMN))..];
    Some((comm.trim_start(), task(pid.trim(), tid)?))
}

fn task(pid: &str, tid: &str) -> Option<Task> {
    let pid = pid.parse().ok().filter(|&pid| pid > 0).map(Pid);
    Some(Task { pid, ..Task::unnamed(thread_id(tid.parse::<i32>().ok()?)?) })
}

/// Where they know no name, ftrace prints `<...>` and perf `:815`.
pub(super) fn cached_name(comm: &str, importer: &mut Importer) -> Name {
    let is_id = comm.strip_prefix(':').is_some_and(|id| id.parse::<i32>().is_ok());
    if is_id || comm == "<...>" { Name::UNKNOWN } else { importer.name(comm.as_bytes()) }
}

/// `CPU:1 [LOST 12 EVENTS]`, `CPU:1 [12 EVENTS DROPPED]`, or perf's `PERF_RECORD_LOST lost 12`.
/// A loss without a number counts as one.
fn loss(line: &str) -> Option<(Cpu, u64)> {
    let count = |text: &str| text.split_whitespace().find_map(|word| word.parse().ok());
    if let Some((before, after)) = line.split_once("PERF_RECORD_LOST ") {
        return Some((columns(before)?.cpu, count(after)?));
    }
    let (cpu, message) = line.trim().strip_prefix("CPU:")?.split_once(" [")?;
    let cpu = cpu_id(cpu.parse::<u64>().ok()?)?;
    message.contains("EVENTS").then(|| (cpu, count(message).unwrap_or(1)))
}
