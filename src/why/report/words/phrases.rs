//! Threads, and what they do, in a few words.

use crate::known_frames::LockKind;
use crate::model::names::{shortened, thread_names};
use crate::model::text::printable;
use crate::model::{Activity, Call, Priority, Thread, Tid};
use crate::why::report::thread::{ActivitySummary, BlockedIn, NamedLock, ThreadShare};

/// A list of names is cut to this many characters.
const MAX_NAMES_WIDTH: usize = 60;

pub fn percent(share: f64) -> String {
    if share > 0.0 && share < 0.005 { "<1%".into() } else { format!("{:.0}%", share * 100.0) }
}

/// `worker [12]`
pub fn name(thread: &Thread) -> String {
    match thread.tid {
        Tid::IDLE => "the idle task".into(),
        Tid::UNKNOWN => "unknown tasks".into(),
        Tid::OF_TASK => thread_names([thread]),
        tid => format!("{} [{tid}]", printable(&thread.comm)),
    }
}

/// `postgres [881] "postgres: shop idle in transaction"`, or without a title just the name.
pub fn name_with_title(share: &ThreadShare) -> String {
    match &share.title {
        Some(title) => format!("{} \"{}\"", name(&share.thread), printable(title)),
        None => name(&share.thread),
    }
}

/// `worker [12]` for one thread, and `main, worker-{0,1}` for several.
pub fn names<'a>(shares: impl IntoIterator<Item = &'a ThreadShare>) -> String {
    let threads: Vec<&Thread> = shares.into_iter().map(|share| &*share.thread).collect();
    match threads[..] {
        [thread] => name(thread),
        _ => shortened(&thread_names(threads), MAX_NAMES_WIDTH),
    }
}

/// `hog [77] (nice -5, pinned, outside the target)`
pub fn name_with_details(share: &ThreadShare) -> String {
    let mut facts = Vec::new();
    facts.extend(share.priority.map(priority));
    if share.allowed_cpus == Some(1) {
        facts.push("pinned".into());
    }
    if !share.in_target {
        facts.push("outside the target".into());
    }
    if facts.is_empty() || !share.thread.tid.is_thread() {
        return name(&share.thread);
    }
    format!("{} ({})", name(&share.thread), facts.join(", "))
}

fn priority(Priority(number): Priority) -> String {
    match number {
        ..0 => "deadline".into(),
        0..100 => format!("real-time {}", 99 - number),
        _ => format!("nice {}", number - 120),
    }
}

/// `running`, `asleep`, `blocked on mutex g_lock`
pub fn doing(activity: Activity, blocked_in: &BlockedIn) -> String {
    if let Some(cause) = blocked_in.cause.filter(|_| blocked_in.lock.is_none()) {
        return cause.in_words().into();
    }
    match (activity, blocked_in.call) {
        (Activity::Unknown, _) => "doing something untraced".into(),
        (Activity::Running, _) => "running".into(),
        (Activity::Runnable, _) => "waiting for a CPU".into(),
        (Activity::Throttled, _) => "throttled".into(),
        (_, call) if activity.is_disk(call) => "waiting for the disk".into(),
        (Activity::Sleep, None | Some(Call::Sleep)) => "asleep".into(),
        (Activity::Uninterruptible, None | Some(Call::Other)) => "in uninterruptible sleep".into(),
        (_, None) => "blocked".into(),
        (_, Some(call)) => match (&blocked_in.lock, &blocked_in.object) {
            (Some(lock), _) => format!("blocked {}", on_lock(lock)),
            (None, Some(object)) => format!("waiting for {}", printable(object)),
            (None, None) => blocked_in_call(call).into(),
        },
    }
}

pub fn did(summary: &ActivitySummary) -> String {
    doing(summary.activity, &summary.blocked_in)
}

/// `on mutex g_lock`
pub(super) fn on_lock(lock: &NamedLock) -> String {
    match lock.kind {
        LockKind::Join => "joining a thread".into(),
        LockKind::Gil => "on the GIL".into(),
        // The names of these say what they are.
        LockKind::Custom | LockKind::File => format!("on {}", printable(&lock.name)),
        kind => format!("on {} {}", kind.in_words(), printable(&lock.name)),
    }
}

fn blocked_in_call(call: Call) -> &'static str {
    match call {
        Call::Futex => "blocked on a futex",
        Call::KernelLock => "blocked on a kernel lock",
        Call::FileLock => "blocked on a file lock",
        Call::Poll => "blocked in a poll",
        Call::Read => "blocked in a read",
        Call::Write => "blocked in a write",
        Call::Accept => "blocked in accept",
        Call::Child => "blocked for a child process",
        Call::Signal => "blocked for a signal",
        Call::Connect => "blocked in connect",
        Call::Fault => "in a page fault",
        Call::Frozen => "frozen",
        Call::Sleep | Call::Sync | Call::Other => "blocked",
    }
}
