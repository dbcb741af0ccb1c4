//! What a site is for, where its call or its socket gives that away.

use crate::known_frames::{LockKind, is_called_by_event_loop};
use crate::model::{Activity, Call, FileKind};
use crate::why::lock_use::is_lock;
use crate::why::timeline::{Timeline, WaitSite};

/// A long answer takes many reads, so a socket is asked if one wait in this many follows a request.
const READS_PER_REQUEST: u64 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evident {
    /// The thread waits for work.
    Home,
    /// The thread waits for something that it has asked for, so its work lies here.
    Work,
    /// The thread is held up, as it may be anywhere, on its way home too.
    Delay,
    /// Only the thread's other sites can tell.
    Nothing,
    /// The source does not say in what the thread blocks.
    Unknowable,
}

pub fn judge(timeline: &Timeline, site: &WaitSite) -> Evident {
    let manner = &site.manner;
    if manner.cause.is_some()
        || site.is_waking_others
        || timeline
            .locks
            .get(site.lock)
            .is_some_and(|lock| is_lock(lock) || lock.kind() == LockKind::Pause)
    {
        return Evident::Delay;
    }
    if manner.activity != Activity::Sleep {
        return if manner.file.is_some() { Evident::Work } else { Evident::Delay };
    }
    match manner.call {
        None => Evident::Unknowable,
        Some(Call::FileLock | Call::KernelLock | Call::Fault) => Evident::Delay,
        Some(Call::Write | Call::Connect | Call::Sync) => Evident::Work,
        Some(Call::Signal) => Evident::Home,
        // A loop waits for work in its poll, even if it has too much work to be seen there.
        Some(Call::Sleep) if site.stack.as_deref().is_some_and(is_called_by_event_loop) => {
            Evident::Work
        }
        _ if manner.awaits_room || manner.file == Some(FileKind::Stored) => Evident::Work,
        _ if site.awaits_clients() || site.is_runtime_at_rest => Evident::Home,
        _ if manner.file == Some(FileKind::Connected) => on_connected_socket(site),
        _ => Evident::Nothing,
    }
}

/// Only TCP tells whether this end has spoken last. For other sockets, the wake of the peer does.
fn on_connected_socket(site: &WaitSite) -> Evident {
    let usage = &site.usage;
    let is_asked = match usage.on_tcp {
        0 => site.follows_request(),
        _ => usage.after_asking * READS_PER_REQUEST >= usage.waits,
    };
    if site.is_long_poll {
        Evident::Home
    } else if is_asked {
        Evident::Work
    } else {
        Evident::Nothing
    }
}
