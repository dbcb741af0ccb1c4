//! Sums and estimates in bounded memory. These know nothing of threads or locks.

mod allowance;
mod coverage;
mod estimate;
mod groups;
mod history;
mod lookup_budget;
mod samples;
mod top_k;

pub use self::allowance::Allowance;
pub use self::coverage::Coverage;
pub use self::estimate::Estimate;
pub use self::groups::{Group, group_by};
pub use self::history::History;
pub use self::lookup_budget::LookupBudget;
pub use self::samples::{SampledTime, Samples};
pub use self::top_k::{Tally, TopK};
