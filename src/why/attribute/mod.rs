//! Looks back over each wait for those who caused it, and adds its time to the totals.
//!
//! A thread's own times are exact. Looking back is dear, so a thread that waits very often has only
//! some of its waits examined, and each of those counts for several.

mod blame;
mod chains;
mod lock_totals;
mod parts;
mod periods;
mod retries;
mod stalls;
mod thread_totals;
mod totals;
mod walk;
mod work;

pub use self::blame::{Blame, blame_cpu, blame_thread};
pub use self::chains::{Root, Route};
pub use self::lock_totals::LockTotals;
pub use self::parts::{Block, Part, PartTimes, PartTotals, TcpTimes};
pub use self::periods::{Edge, PeriodKey, PeriodOwner, Periods};
pub use self::retries::Retries;
pub use self::stalls::StallTotals;
pub use self::thread_totals::{ThreadTotals, WaitStats};
pub use self::totals::{PauseTotals, Totals};
pub use self::walk::{BlameWalk, Link, WalkEnd};
pub use self::work::{LongRun, ThreadWork, WorkTotals};
