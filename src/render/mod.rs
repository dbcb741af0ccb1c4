//! Turns reports into text and files. One file per format.

pub mod histogram;
pub mod json;
pub mod latency;
pub mod names;
pub mod profile;
pub mod run_summary;
pub mod text;
pub mod timehist;
