//! One fold over the model for each question.

pub mod cast;
mod exited;
pub mod groups;
pub mod histograms;
pub mod latency;
pub mod metrics;
pub mod profile;
pub mod roster;
pub mod run_summary;
pub mod timeline;
pub mod trigger;
