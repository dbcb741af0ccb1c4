//! Turns reports into text and files. One file or directory per report.

pub mod counts;
pub mod diff;
mod flame_layout;
pub mod histogram;
pub mod incident;
pub mod json;
pub mod latency;
pub mod map;
pub mod perfetto;
pub mod profile;
pub mod prometheus;
pub mod run_summary;
pub mod script;
mod svg;
pub mod text;
pub mod timehist;
pub mod why;
