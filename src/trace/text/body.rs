//! Reads an event's fields, in the kernel's long form and libtraceevent's compact one:
//!
//! ```text
//! prev_comm=a prev_pid=1 prev_prio=120 prev_state=S ==> next_comm=b next_pid=2 next_prio=120
//! a:1 [120] S ==> b:2 [120]
//! comm=b pid=2 prio=120 target_cpu=001
//! b:2 [120] CPU:001
//! ```

use super::columns::Columns;
use crate::model::{Cpu, Priority, State};
use crate::trace::import::{Importer, Raw, RawKind, Task, Tracepoint, cpu_id, thread_id};
use crate::trace::state;
use crate::trace::unsorted::Clues;

/// The keys of a task's name, tid and priority.
type Keys = [&'static str; 3];

const PREV: Keys = ["prev_comm=", " prev_pid=", " prev_prio="];
const NEXT: Keys = ["next_comm=", " next_pid=", " next_prio="];
const ONLY: Keys = ["comm=", " pid=", " prio="];

/// The result's current task is filled in only for a switch.
pub(super) fn parse(
    tracepoint: Tracepoint,
    fields: &str,
    columns: &Columns,
    importer: &mut Importer,
    clues: &mut Clues,
) -> Option<Raw> {
    let mut current = Task::default();
    let (subject, kind) = match tracepoint {
        Tracepoint::Switch => {
            let (prev, state, next) =
                long_switch(fields, importer).or_else(|| compact_switch(fields, importer))?;
            current = prev;
            (next, RawKind::Switch(parse_state(state, clues)?))
        }
        Tracepoint::Wake(stage) => {
            let (task, rest) =
                long_task(fields, ONLY, importer).or_else(|| compact_task(fields, importer))?;
            let target = cpu_after("target_cpu=", rest).or_else(|| cpu_after("CPU:", rest))?;
            (task, RawKind::Wake(stage, target, columns.context))
        }
        Tracepoint::Migration => {
            let (task, rest) = long_task(fields, ONLY, importer)?;
            (task, RawKind::Migration(cpu_after("orig_cpu=", rest)?, cpu_after("dest_cpu=", rest)?))
        }
        Tracepoint::Fork => {
            let (child, _) = number(fields.rsplit_once(" child_pid=")?.1)?;
            (Task::unnamed(thread_id(child)?), RawKind::Fork)
        }
    };
    Some(Raw { current, ..Raw::about(subject, columns.time, columns.cpu, kind) })
}

fn long_switch<'a>(fields: &'a str, importer: &mut Importer) -> Option<(Task, &'a str, Task)> {
    let (prev, rest) = long_task(fields, PREV, importer)?;
    let (state, rest) = rest.strip_prefix(" prev_state=")?.split_once(' ')?;
    let (next, _) = long_task(rest.strip_prefix("==> ").unwrap_or(rest), NEXT, importer)?;
    Some((prev, state, next))
}

fn compact_switch<'a>(fields: &'a str, importer: &mut Importer) -> Option<(Task, &'a str, Task)> {
    fields.match_indices(" ==> ").find_map(|(at, arrow)| {
        let (prev, state) = compact_task(&fields[..at], importer)?;
        let (next, _) = compact_task(&fields[at + arrow.len()..], importer)?;
        Some((prev, state.trim(), next))
    })
}

/// A name may imitate the keys, so the last ones count.
fn long_task<'a>(text: &'a str, keys: Keys, importer: &mut Importer) -> Option<(Task, &'a str)> {
    let [comm_key, tid_key, priority_key] = keys;
    let text = text.strip_prefix(comm_key)?;
    text.match_indices(' ').find_map(|(at, _)| {
        let (tid, rest) = number(text[at..].strip_prefix(tid_key)?)?;
        let (priority, rest) = number(rest.strip_prefix(priority_key)?)?;
        (!rest.contains(priority_key)).then_some(())?;
        Some((task(&text[..at], tid, priority, importer)?, rest))
    })
}

fn compact_task<'a>(text: &'a str, importer: &mut Importer) -> Option<(Task, &'a str)> {
    let (named, rest) = text.rsplit_once(" [")?;
    let (comm, tid) = named.rsplit_once(':')?;
    let (priority, rest) = number(rest)?;
    Some((task(comm, tid.parse().ok()?, priority, importer)?, rest.strip_prefix(']')?))
}

fn task(comm: &str, tid: i64, priority: i64, importer: &mut Importer) -> Option<Task> {
    let (tid, priority) = (thread_id(tid)?, Priority(priority.try_into().ok()?));
    Some(Task { tid, pid: None, name: importer.name(comm.as_bytes()), priority })
}

fn parse_state(text: &str, clues: &mut Clues) -> Option<State> {
    let number = match text.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16),
        None => text.parse(),
    };
    let Ok(number) = number else { return state::from_letters(text) };
    clues.old_state_numbers |= state::is_old_number(number);
    state::from_number(number)
}

fn cpu_after(key: &str, text: &str) -> Option<Cpu> {
    cpu_id(number(text.split_once(key)?.1)?.0)
}

/// The number at the start, and what follows it.
fn number(text: &str) -> Option<(i64, &str)> {
    let length = text.bytes().take_while(|&byte| byte.is_ascii_digit() || byte == b'-').count();
    Some((text[..length].parse().ok()?, &text[length..]))
}
