//! Reads the columns that stand before the event in a line:
//!
//! ```text
//! Web Content   812/815 [001]  86401.739038:  1 sched:sched_switch: ...     perf script
//! Web Content-815 ( 812) [001] d.h2. 86401.739038: sched_switch: ...        ftrace, trace-cmd
//! Web Content-815   1d.h2. 86401.739038: sched_switch: ...                  trace-cmd report -l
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
    let (mut text, mut word) = last_word(text);
    if !word.ends_with(':') {
        // perf's period.
        word.parse::<u64>().ok()?;
        (text, word) = last_word(text);
    }
    // A time without a fraction is a count of the counter or TSC clock.
    let time = word.strip_suffix(':').filter(|time| time.contains('.'))?.parse().ok()?;
    let bracketed = |word: &str| word.strip_prefix('[')?.strip_suffix(']')?.parse::<u64>().ok();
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
