//! Reads the columns that stand before the event in a line:
//!
//! ```text
//! Web Content   812/815 [001]  86401.739038:  1 sched:sched_switch: ...     perf script
//! Web Content-815 ( 812) [001] d.h2. 86401.739038: sched_switch: ...        ftrace, trace-cmd
//! Web Content-815   1d.h2. 86401.739038: sched_switch: ...                  trace-cmd report -l
//! Web Cont-815      1d.h2. 739038us+: sched_switch: ...                     latency-format
//! ```
//!
//! A name may hold anything, so these columns are read from right to left.

use crate::model::{Cpu, Timestamp, WakeContext};
use crate::trace::import::cpu_id;

/// The columns before an event's name.
pub struct Columns<'a> {
    /// The current task, in the tool's own spelling.
    pub task: &'a str,
    pub cpu: Cpu,
    pub context: WakeContext,
    pub time: Timestamp,
}

pub fn columns(text: &str) -> Option<Columns<'_>> {
    let (text, time) = split_off_time(text)?;
    let (text, word) = last_word(text);
    let (before, previous) = last_word(text);
    let (task, cpu, flags) = match (bracketed(previous), bracketed(word)) {
        (_, Some(cpu)) => (text, cpu, ""),
        (Some(cpu), None) => (before, cpu, word),
        (None, None) => {
            let flags = word.trim_start_matches(|c: char| c.is_ascii_digit());
            (
                text,
                word[..word.len() - flags.len()].parse().ok().filter(|_| flags.len() >= 4)?,
                flags,
            )
        }
    };
    Some(Columns { task: task.trim(), cpu: cpu_id(cpu)?, context: context(flags), time })
}

/// The time that ends the columns, and what stands before it.
fn split_off_time(text: &str) -> Option<(&str, Timestamp)> {
    let (mut text, mut word) = last_word(text);
    if word == ":" || !word.ends_with(':') {
        // It is perf's period, or the blank mark of a time in latency-format.
        let is_blank_mark = word == ":";
        if !is_blank_mark {
            word.parse::<u64>().ok()?;
        }
        (text, word) = last_word(text);
        if is_blank_mark {
            return Some((text, micros(word)?));
        }
    }
    let word = word.strip_suffix(':')?;
    // A time without a fraction or a unit is a count of the counter or TSC clock.
    if word.contains('.') {
        return Some((text, word.parse().ok()?));
    }
    // The mark tells roughly how long it is until the next event.
    Some((text, micros(word.strip_suffix(['+', '!', '#', '*', '@', '$']).unwrap_or(word))?))
}

/// In latency-format, times count from the start of the trace.
fn micros(word: &str) -> Option<Timestamp> {
    let micros: u64 = word.strip_suffix("us")?.parse().ok()?;
    micros.checked_mul(1_000).map(Timestamp)
}

/// The number in `[001]`.
pub fn bracketed(word: &str) -> Option<u64> {
    word.strip_prefix('[')?.strip_suffix(']')?.parse().ok()
}

/// Whether some word of the line is a time such as `86401.739038:`, as every event has.
pub fn has_time(line: &str) -> bool {
    line.match_indices(':').any(|(at, _)| {
        let before = line[..at].trim_end_matches(|c: char| c.is_ascii_digit());
        let Some(seconds) = before.strip_suffix('.').filter(|_| before.len() < at) else {
            return false;
        };
        seconds.trim_end_matches(|c: char| c.is_ascii_digit()).ends_with(char::is_whitespace)
    })
}

/// The interrupt column is the third, or on some real-time kernels the fourth. No other column uses
/// its letters.
fn context(flags: &str) -> WakeContext {
    match flags.get(2..) {
        Some(rest) if rest.contains(['h', 'H', 'z', 'Z']) => WakeContext::HardIrq,
        Some(rest) if rest.contains('s') => WakeContext::SoftIrq,
        Some(rest) if rest.contains('.') => WakeContext::Task,
        _ => WakeContext::Unknown,
    }
}

pub fn last_word(text: &str) -> (&str, &str) {
    let text = text.trim_end();
    text.rsplit_once(char::is_whitespace).unwrap_or(("", text))
}
