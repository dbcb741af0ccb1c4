//! The account of the tasks that a runtime schedules itself.
//!
//! A capture has no events of a task, only sweeps that sample what all of a process's tasks do. So
//! tasks bypass the timeline: [`totals`] adds the sweeps up, and at the end of a window [`account`]
//! tells the time that they waited for work from the time that they spent on it.

mod account;
mod parts;
mod purpose;
mod resource;
mod site;
mod totals;

pub use self::account::{JudgedSite, TaskAccount, TaskGroup};
pub use self::parts::{doing, group_accounts};
pub use self::purpose::Purpose;
pub use self::resource::{ResourceKey, ResourceKind, ResourceTotals, TaskAt};
pub use self::totals::TaskTotals;
