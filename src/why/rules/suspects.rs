//! Infers who may hold a lock that names no owner and is never released.
//!
//! Nothing here is seen directly, so the result is a suspect with its evidence, and never a culprit.

use serde::Serialize;

use super::facts::Facts;
use super::faults::{Line, MOST};
use crate::known_frames::LockKind;
use crate::model::names::family;
use crate::model::{FileKind, Nanos, Pid};
use crate::why::report::{LockSummary, PartReason, ThreadShare};
use crate::why::summarize::{ThreadGroup, process_share};
use crate::why::timeline::{Path, ThreadKey};

/// If more threads than this fit one kind of evidence, that singles none out.
const MAX_SUSPECTS: usize = 3;
/// A thread that holds a lock throughout is at work for this share of the window.
const THROUGHOUT: f64 = 0.9;

#[derive(Serialize)]
pub struct Suspect {
    #[serde(flatten)]
    pub thread: ThreadShare,
    pub evidence: &'static str,
}

/// A thread that waits for no lock itself.
#[derive(Clone, Copy)]
struct Bystander<'a> {
    group: &'a ThreadGroup,
    thread: &'a ThreadKey,
}

pub fn of(facts: &Facts, lock: &LockSummary) -> Vec<Suspect> {
    let known: f64 = lock.holders.iter().map(|holder| holder.share).sum();
    let is_explained =
        known >= MOST || lock.inherited_from.is_some() || lock.absent_owner.is_some();
    let Some(waiter) = lock.waiters.first().filter(|_| !is_explained && !lock.kind.is_in_kernel())
    else {
        return Vec::new();
    };
    let all = facts
        .groups
        .iter()
        .flat_map(|group| group.threads.iter().map(move |thread| Bystander { group, thread }));
    let free: Vec<Bystander> = all.filter(|it| !is_queued(facts, it)).collect();
    // A database's own locks are between its sessions, which all have one name.
    let is_session = |it: &Bystander| {
        lock.kind == LockKind::Custom && family(it.thread) == family(&waiter.thread)
    };

    type Test<'a> = &'a dyn Fn(&Bystander) -> bool;
    let kinds_of_evidence: [(&str, Test); 3] = [
        ("its title says that it is in a transaction", &|it| {
            is_session(it) && is_in_transaction(facts, it.thread.pid)
        }),
        ("it is past the place where the others wait, all the time", &|it| {
            is_inside_section(facts, it, waiter)
        }),
        ("it is the only session that is not queued", &|it| {
            is_session(it) && awaits_its_client(facts, it.group)
        }),
    ];
    for (index, (evidence, fits)) in kinds_of_evidence.into_iter().enumerate() {
        let found: Vec<&Bystander> = free.iter().filter(|it| fits(it)).collect();
        let most = if index + 1 == kinds_of_evidence.len() { 1 } else { MAX_SUSPECTS };
        if (1..=most).contains(&found.len()) {
            let suspect =
                |it: &Bystander| Suspect { thread: as_it_was(facts, it.thread), evidence };
            return found.into_iter().map(suspect).collect();
        }
    }
    Vec::new()
}

fn as_it_was(facts: &Facts, thread: &ThreadKey) -> ThreadShare {
    process_share(facts.timeline, Pid(thread.tid.0), facts.window)
}

/// The lines of the account that hold most of a thread's time.
fn main_line<'a>(facts: &Facts, it: &Bystander<'a>) -> Option<Line<'a>> {
    let life = facts.time_of(it.thread).total();
    let holds_most = |time: &Nanos| time.share_of(life) >= MOST;
    let part =
        it.group.parts.iter().find(|part| part.by_thread.get(it.thread).is_some_and(holds_most))?;
    Some(Line { group: it.group, part })
}

fn is_queued(facts: &Facts, it: &Bystander) -> bool {
    main_line(facts, it).is_some_and(|line| line.part.shown.reason == PartReason::Lock)
}

fn is_in_transaction(facts: &Facts, pid: Option<Pid>) -> bool {
    pid.and_then(|pid| facts.timeline.observed.titles.get(&pid))
        .is_some_and(|title| title.contains("in transaction"))
}

/// Whether a thread spends the whole window beneath the function in which the waiters take the lock.
fn is_inside_section(facts: &Facts, it: &Bystander, waiter: &ThreadShare) -> bool {
    let inside = || {
        let part = main_line(facts, it).filter(|_| it.thread.pid == waiter.thread.pid)?.part;
        let waiters_path = Path::of(waiter.mostly.stack.as_ref()?);
        let shared = Path::without_intents(part.shown.stack.as_ref()?).shared_with(&waiters_path);
        // The waiter may be one call further in, in a function that only takes the lock.
        let is_same_function = shared > 1 && shared + 1 >= waiters_path.depth;
        Some(
            is_same_function
                && part.by_thread[it.thread].share_of(facts.window.length()) >= THROUGHOUT,
        )
    };
    inside() == Some(true)
}

fn awaits_its_client(facts: &Facts, group: &ThreadGroup) -> bool {
    let mut homes = group.homes.iter().filter_map(|&home| facts.timeline.sites.get(home));
    homes.any(|site| site.manner.file == Some(FileKind::Accepted))
}
