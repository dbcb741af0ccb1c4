//! Follows the events, and remembers what each thread, CPU and lock did.
//!
//! The cause of a wait is known only when it ends: then there is a waker, and a CPU on which the
//! thread was queued. So the [`Timeline`] keeps enough of the past to look back over a wait, and
//! hands each wait on as it ends. It works out what happened, such as which lock a wait was for and
//! who released that. Whether the time was lost is for the next stage to say.
//!
//! Besides the scheduler's events there are listings. At each edge of a capture the feed lists what
//! every thread is doing, so that one which never switches is known too.

mod cpu;
mod deadlock;
mod ended;
mod events;
mod lock;
mod lock_table;
mod loops;
mod objects;
mod observed;
mod pauses;
mod placing;
mod queries;
mod site;
mod site_table;
mod state;
mod thread;
mod usage;
mod wait;

pub use self::ended::{Note, ThreadLife};
pub use self::lock::{Lock, LockId};
pub use self::loops::{Absence, LONG_ABSENCE, LoopKey};
pub use self::objects::ObjectId;
pub use self::pauses::Pause;
pub use self::site::{Path, Purpose, SiteId, WaitSite};
pub use self::state::{Cycle, Timeline};
pub use self::thread::{RunSample, ThreadKey};
pub use self::wait::{BlockedOn, ThreadState, Wait};
