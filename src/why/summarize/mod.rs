//! Turns totals into the threads, stacks, locks and single waits that people read about.

mod culprits;
mod deadlocks;
mod group_parts;
mod groups;
mod locks;
mod shares;
mod single_waits;
mod usual_stack;

pub use self::deadlocks::deadlocks;
pub use self::group_parts::{GroupPart, PartReader, TimeDivision};
pub use self::groups::{Demand, ThreadGroup, groups};
pub use self::locks::{ContendedLock, locks};
pub use self::shares::{activities, chain, process_share, shares, thread_share};
pub use self::single_waits::Explainer;
pub use self::usual_stack::{usual_sampled_stack, usual_stack};
