//! Phrases about threads, what they do, and locks. All that comes from here is printable.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::KEPT_CALLS;
use crate::analysis::profile::Brief;
use crate::analysis::waits::{Block, Conduct, Contended, Party, Path, Primitive};
use crate::model::text::{counted, printable};
use crate::model::{Activity, Call, Nanos, Priority, Stack, Thread, Tid};
use crate::render::names::{shortened, thread_names};

/// Of several places or threads, this many get a line,
const LINES: usize = 3;
/// if they have this share of the time.
const MINOR: f64 = 0.05;

/// One line of evidence.
#[derive(Debug, Default)]
pub struct Line {
    pub label: &'static str,
    pub text: String,
    /// Leaf first.
    pub calls: Vec<String>,
}

impl Line {
    pub fn new(text: String, stack: &Option<Arc<Stack>>) -> Self {
        let frames = stack.iter().flat_map(|stack| &stack.frames);
        let is_named = |name: &str| frames.clone().any(|frame| frame.named && frame.name == name);
        let mut calls = calls(stack);
        // In a stripped program, the few names say more than the addresses between them.
        if calls.iter().filter(|name| is_named(name)).count() >= KEPT_CALLS {
            calls.iter_mut().filter(|name| !is_named(name)).for_each(|name| *name = "…");
            calls.dedup_by(|a, b| *a == "…" && *b == "…");
        }
        Self {
            label: "",
            text,
            calls: calls.into_iter().map(|name| printable(name).into_owned()).collect(),
        }
    }
}

/// Gives the first of some lines their label.
pub fn labelled(label: &'static str, lines: impl IntoIterator<Item = Line>) -> Vec<Line> {
    let mut lines: Vec<Line> = lines.into_iter().collect();
    lines.iter_mut().take(1).for_each(|line| line.label = label);
    lines
}

fn calls(stack: &Option<Arc<Stack>>) -> Vec<&str> {
    stack.as_ref().map_or_else(Vec::new, |stack| Brief::of(&stack.frames).calls)
}

pub fn percent(share: f64) -> String {
    if share > 0.0 && share < 0.005 { "<1%".into() } else { format!("{:.0}%", share * 100.0) }
}

pub fn name(thread: &Thread) -> String {
    match thread.tid {
        Tid::IDLE => "the idle task".into(),
        Tid::UNKNOWN => "unknown tasks".into(),
        tid => format!("{} [{tid}]", printable(&thread.comm)),
    }
}

pub fn names<'a>(parties: impl IntoIterator<Item = &'a Party>) -> String {
    let threads: Vec<&Thread> = parties.into_iter().map(|party| &*party.thread).collect();
    match threads[..] {
        [thread] => name(thread),
        _ => shortened(&thread_names(threads), 60),
    }
}

/// One thread by name, or several by number, with the word for their time.
pub fn subject(parties: &[Party]) -> (String, &'static str) {
    match parties {
        [party] => (printable(&party.thread.comm).into_owned(), "its"),
        _ => (counted(parties.len(), "thread"), "their"),
    }
}

pub fn priority(priority: Priority) -> String {
    match priority.0 {
        ..0 => "deadline".into(),
        0..100 => format!("real-time {}", 99 - priority.0),
        _ => format!("nice {}", priority.0 - 120),
    }
}

/// `hog [77] (nice -5, pinned, outside the target)`
pub fn name_and_standing(party: &Party) -> String {
    let thread = &party.thread;
    let facts = [
        party.priority.map(priority),
        (thread.allowed_cpus == Some(1)).then(|| "pinned".into()),
        (!thread.is_target()).then(|| "outside the target".into()),
    ];
    match facts.into_iter().flatten().collect::<Vec<String>>() {
        facts if facts.is_empty() || !thread.tid.is_thread() => name(thread),
        facts => format!("{} ({})", name(thread), facts.join(", ")),
    }
}

pub fn primitive(primitive: Primitive) -> &'static str {
    match primitive {
        Primitive::Custom => "the program's own lock",
        Primitive::File => "file lock",
        Primitive::PythonLock => "Python lock",
        Primitive::Stdio => "stdio lock",
        Primitive::KernelMutex => "kernel mutex",
        Primitive::KernelRwsem => "kernel rwsem",
        other => other.name(),
    }
}

/// `on mutex g_lock`, `in a read`; `None` if the capture does not tell.
pub fn block(block: &Block) -> Option<String> {
    Some(match (&block.on, block.call?) {
        (Some((Primitive::Join, _)), _) => "joining a thread".into(),
        (Some((Primitive::Gil, _)), _) => "on the GIL".into(),
        (Some((Primitive::Custom | Primitive::File, name)), _) => format!("on {}", printable(name)),
        (Some((kind, name)), _) => format!("on {} {}", primitive(*kind), printable(name)),
        (None, Call::Futex) => "on a futex".into(),
        (None, Call::KernelLock) => "on a kernel lock".into(),
        (None, Call::FileLock) => "on a file lock".into(),
        (None, Call::Poll) => "in a poll".into(),
        (None, Call::Read) => "in a read".into(),
        (None, Call::Write) => "in a write".into(),
        (None, Call::Accept) => "in accept".into(),
        (None, Call::Child) => "for a child process".into(),
        (None, Call::Signal) => "for a signal".into(),
        (None, Call::Sleep | Call::Sync | Call::Other) => return None,
    })
}

pub fn doing(activity: Activity, blocked_in: &Block) -> String {
    match (activity, blocked_in.call) {
        (Activity::Unknown, _) => "doing something untraced".into(),
        (Activity::Running, _) => "running".into(),
        (Activity::Runnable, _) => "waiting for a CPU".into(),
        (Activity::Throttled, _) => "throttled".into(),
        (_, call) if activity.is_disk(call) => "waiting for the disk".into(),
        (Activity::Sleep, None | Some(Call::Sleep)) => "asleep".into(),
        (Activity::Uninterruptible, None | Some(Call::Other)) => "in uninterruptible sleep".into(),
        _ => block(blocked_in).map_or("blocked".into(), |place| format!("blocked {place}")),
    }
}

pub fn conduct(conduct: &Conduct) -> String {
    doing(conduct.activity, &conduct.block)
}

/// `server [12], blocked on mutex g_lock for` and so on to the root, a line each.
pub fn path(path: &Path) -> Vec<Line> {
    let next_blocks = path.links.iter().skip(1).map(|(block, _)| block);
    let on_the_way = path.links.iter().zip(next_blocks).map(|((_, thread), next)| {
        Line::new(format!("{}, {} for", name(thread), doing(Activity::Sleep, next)), &None)
    });
    let root = &path.root;
    let outside = if root.thread.is_target() { "" } else { " (outside the target)" };
    let last = format!("{}{outside}, {}", name(&root.thread), conduct(&root.conduct));
    on_the_way.chain([Line::new(last, &root.conduct.stack)]).collect()
}

/// Threads by the place where they wait.
pub fn places(parties: &[Party]) -> Vec<Line> {
    let mut places = BTreeMap::<_, Vec<&Party>>::new();
    parties
        .iter()
        .for_each(|party| places.entry(calls(&party.conduct.stack)).or_default().push(party));
    let time = |parties: &[&Party]| parties.iter().map(|party| party.time).sum::<Nanos>();
    let mut places: Vec<_> = places.into_values().collect();
    places.sort_by_key(|place| std::cmp::Reverse(time(place)));

    let whole: Nanos = places.iter().map(|place| time(place)).sum();
    let major = places
        .iter()
        .take(LINES)
        .filter(|place| time(place).share_of(whole) >= MINOR)
        .count()
        .max(1);
    let (shown, rest) = places.split_at(major.min(places.len()));
    let line = |place: &Vec<&Party>| {
        let share = if shown.len() > 1 {
            format!(", {}", percent(time(place).share_of(whole)))
        } else {
            String::new()
        };
        Line::new(names(place.iter().copied()) + &share, &place[0].conduct.stack)
    };
    let rest = rest.concat();
    let more = (time(&rest).share_of(whole) >= MINOR)
        .then(|| Line::new(format!("and {} elsewhere", counted(rest.len(), "thread")), &None));
    shown.iter().map(line).chain(more).collect()
}

/// The same, without the insides of a program's own lock.
pub fn places_at(lock: &Contended, parties: &[Party]) -> Vec<Line> {
    let mut lines = places(parties);
    let acquire = printable(lock.name.split(" in ").next().unwrap_or_default());
    for line in lines.iter_mut().filter(|_| lock.primitive == Primitive::Custom) {
        line.calls.drain(..line.calls.iter().position(|call| *call == acquire).unwrap_or(0));
    }
    lines
}

/// Threads that had the CPU, with their shares.
pub fn rivals(rivals: &[Party]) -> impl Iterator<Item = Line> {
    rivals.iter().take(LINES).filter(|rival| rival.share >= MINOR).map(|rival| {
        let who = if rival.thread.tid == Tid::IDLE {
            "nothing: the CPU was idle".into()
        } else {
            name_and_standing(rival)
        };
        Line::new(format!("{who}, {}", percent(rival.share)), &rival.conduct.stack)
    })
}

/// The culprits; without any, what the holders do, whoever they are.
pub fn holders(lock: &Contended) -> Vec<Line> {
    let culprit = |holder: &Party| {
        let mostly = if holder.conduct.time.share_of(holder.time) < 0.75 { "mostly " } else { "" };
        let text = format!(
            "{}, {} of the wait, {mostly}{}",
            name(&holder.thread),
            percent(holder.share),
            conduct(&holder.conduct)
        );
        Line::new(text, &holder.conduct.stack)
    };
    if let Some(owner) = &lock.inherited_from {
        let text = format!(
            "none, so it is never to be released: it was inherited across fork while {} held it",
            name(owner)
        );
        return labelled("holder", [Line::new(text, &None)]);
    }
    if !lock.culprits.is_empty() {
        return labelled("holder", lock.culprits.iter().map(culprit));
    }
    let known: f64 = lock.holders.iter().map(|holder| holder.share).sum();
    if known < MINOR {
        return labelled(
            "holder",
            [Line::new("unknown: no owner or release was seen".into(), &None)],
        );
    }
    let rest = if known < 0.75 {
        format!("; {} of the wait has no known holder", percent(1.0 - known))
    } else {
        String::new()
    };
    let verdict =
        if lock.is_undecided { "too few samples to name one" } else { "no single holder" };
    let first = Line::new(format!("{verdict}: {}{rest}", names(&lock.holders)), &None);
    let whole = lock.waits.total.max(lock.conducts.iter().map(|conduct| conduct.time).sum());
    let major = lock.conducts.iter().take(LINES).filter(|done| done.time.share_of(whole) >= MINOR);
    let conducts = major.map(|done| {
        Line::new(format!("{} {}", percent(done.time.share_of(whole)), conduct(done)), &done.stack)
    });
    labelled("holders", [first].into_iter().chain(conducts))
}

/// What the reports leave out, so that nobody looks for it.
pub fn idle(locks: &[Arc<Contended>]) -> Option<String> {
    let idle: Vec<_> = locks.iter().filter(|lock| !lock.is_lock).collect();
    let first = idle.first()?;
    let on =
        block(&Block { call: Some(Call::Futex), on: Some((first.primitive, first.name.clone())) })?;
    let more =
        if idle.len() > 1 { format!(", and {} more", idle.len() - 1) } else { String::new() };
    Some(format!("Idle, not ranked: {} {on}{more} (`peeka locks --idle`)", names(&first.waiters)))
}
