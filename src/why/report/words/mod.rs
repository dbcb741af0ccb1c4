//! Phrases and lines of evidence that rules and renderers share. All that comes from here is
//! printable.

mod lines;
mod locks;
mod phrases;

pub use self::lines::{KEPT_CALLS, chain, labelled, line, line_at, places, ran_instead};
pub use self::locks::{cycle, holders, idle_signals, places_at_lock};
pub use self::phrases::{doing, name, name_with_details, names, percent};
