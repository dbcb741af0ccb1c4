//! Phrases and lines of evidence that rules and renderers share. All that comes from here is
//! printable.

mod account;
mod lines;
mod locks;
mod phrases;

pub use self::account::{PartLine, group_name, group_summary, part_lines, part_name, reason_name};
pub use self::lines::{KEPT_CALLS, chain, doings, labelled, line, line_at, places, ran_instead};
pub use self::locks::{cycle, holders, idle_signals, places_at_lock};
pub use self::phrases::{did, doing, name, name_with_details, name_with_title, names, percent};
