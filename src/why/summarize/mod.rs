//! Turns totals into the threads, stacks, locks and single waits that people read about.

mod locks;
mod shares;
mod single_waits;
mod usual_stack;

pub use self::locks::{ContendedLock, deadlocks, locks};
pub use self::shares::{chain, share_of, shares};
pub use self::single_waits::Explainer;
pub use self::usual_stack::usual_stack;
