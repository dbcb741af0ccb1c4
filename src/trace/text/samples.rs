//! Reads the line with which `perf script` begins a sample of CPU time:
//!
//! ```text
//! Web Content   815 [001] 86401.739038:     250000 cpu-clock:pppH:
//! Web Content   812/815   86401.739038:    1203411 cycles:P:  55d0c2a011a2 parse+0x12 (/bin/web)
//! ```
//!
//! The CPU is there only if perf recorded it, and the function only if no call chain follows.

use super::columns::{bracketed, last_word};
use super::line::{cached_name, perf_task};
use crate::model::Timestamp;
use crate::trace::import::{Importer, Raw, RawKind, Task, cpu_id};
use crate::trace::sampling::Unit;

pub struct Sample<'a> {
    pub raw: Raw,
    pub unit: Unit,
    pub has_cpu: bool,
    /// The address, function and file that end the line. It may be empty.
    pub place: &'a str,
}

pub fn parse<'a>(line: &'a str, importer: &mut Importer) -> Option<Sample<'a>> {
    // A name may imitate the columns, so each colon that ends a word is tried as the event's.
    let ends_word = |&end: &usize| line[end..].chars().next().is_none_or(char::is_whitespace);
    let mut ends = line.match_indices(':').map(|(at, _)| at + 1).filter(ends_word);
    ends.find_map(|end| parse_columns(&line[..end], &line[end..], importer))
}

fn parse_columns<'a>(text: &str, place: &'a str, importer: &mut Importer) -> Option<Sample<'a>> {
    let (text, event) = last_word(text);
    let mut unit = unit_of(event)?;
    let (mut text, mut word) = last_word(text);
    let mut period = 1;
    if word.ends_with(':') {
        unit = Unit::Samples;
    } else {
        period = word.parse().ok()?;
        (text, word) = last_word(text);
    }
    let time: Timestamp = word.strip_suffix(':').filter(|time| time.contains('.'))?.parse().ok()?;

    let (before_cpu, word) = last_word(text);
    let cpu = bracketed(word).and_then(cpu_id);
    // perf prints `[-01]` if it is asked for a CPU that it has not recorded.
    let has_cpu_column = word.starts_with('[') && word.ends_with(']');
    let task_columns = if has_cpu_column { before_cpu } else { text };
    let (comm, task) = perf_task(task_columns.trim_start_matches(['>', ' ', '\t']))?;
    let current = Task { name: cached_name(comm, importer), ..task };
    let raw = Raw::of(current, time, cpu.unwrap_or_default(), RawKind::Sample { period });
    Some(Sample { raw, unit, has_cpu: cpu.is_some(), place })
}

/// From `cpu-clock:pppH:`, `cycles/freq=99/:` or `cpu_core/cycles:P/:`.
fn unit_of(event: &str) -> Option<Unit> {
    event.split([':', '/']).take(2).find_map(|part| match part {
        "cpu-clock" | "task-clock" => Some(Unit::Nanoseconds),
        "cycles" | "cpu-cycles" | "cpu_cycles" => Some(Unit::Cycles),
        _ => None,
    })
}
