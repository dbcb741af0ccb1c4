//! Long names, and the names of many threads, in little room.

use std::collections::BTreeMap;

use super::text::printable;
use super::thread::{Task, Thread};

/// More threads of a family than this are counted, and not listed.
const LISTED: usize = 4;

/// Printable, with numbered threads joined: `main, worker-{0,1,2}, pool-* (32)`.
pub fn thread_names<'a>(threads: impl IntoIterator<Item = &'a Thread>) -> String {
    let mut families = BTreeMap::<&str, Vec<&str>>::new();
    let mut tasks = BTreeMap::<&str, Vec<Task>>::new();
    for thread in threads {
        let stem = family(thread);
        match thread.task {
            Some(task) => tasks.entry(stem).or_default().push(task),
            None => families.entry(stem).or_default().push(&thread.comm[stem.len()..]),
        }
    }
    let joined = |(stem, mut numbers): (&str, Vec<&str>)| {
        let count = numbers.len();
        numbers.sort_by_key(|number| (number.len(), *number));
        numbers.dedup();
        match numbers[..] {
            [number] if count == 1 => format!("{stem}{number}"),
            [number] => format!("{stem}{number} ({count})"),
            _ if count > LISTED || count > numbers.len() => format!("{stem}* ({count})"),
            _ => format!("{stem}{{{}}}", numbers.join(",")),
        }
    };
    let of_tasks = tasks.iter().map(|(entry, tasks)| task_names(entry, tasks));
    let names: Vec<String> = families.into_iter().map(joined).chain(of_tasks).collect();
    printable(&names.join(", ")).into_owned()
}

/// `main.flush [goroutine 7]`, `main.worker (8 goroutines)`. There must be at least one.
fn task_names(entry: &str, tasks: &[Task]) -> String {
    let noun = tasks[0].kind.noun();
    match tasks {
        _ if tasks.iter().any(|task| task.id.is_none()) => format!("{entry} ({noun}s)"),
        [Task { id: Some(id), .. }] => format!("{entry} [{noun} {id}]"),
        _ => format!("{entry} ({} {noun}s)", tasks.len()),
    }
}

/// What numbered threads have in common: the name without its last digits.
pub fn family(thread: &Thread) -> &str {
    if thread.task.is_some() {
        return &thread.comm;
    }
    thread.comm.trim_end_matches(|c: char| c.is_ascii_digit())
}

/// Printable, and at most `width` characters, of which the last is `…` if it was cut.
pub fn shortened(name: &str, width: usize) -> String {
    let name = printable(name);
    if name.chars().count() <= width {
        return name.into_owned();
    }
    name.chars().take(width.saturating_sub(1)).chain(['…']).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(comms: &str) -> String {
        let thread = |comm: &str| Thread { comm: comm.into(), ..Thread::default() };
        thread_names(&comms.split(' ').map(thread).collect::<Vec<_>>())
    }

    #[test]
    fn numbered_threads_are_joined() {
        assert_eq!(names("w-10 main w-2"), "main, w-{2,10}");
        assert_eq!(names("w1 w2 w3 w4 w5 redis redis"), "redis (2), w* (5)");
    }

    #[test]
    fn a_long_name_is_cut_after_it_is_made_printable() {
        assert_eq!(shortened("é\x1b[2J", 6), "é\\x1b…");
        assert_eq!(shortened("main", 4), "main");
    }
}
