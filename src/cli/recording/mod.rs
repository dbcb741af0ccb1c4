//! Saves a capture: all of it as it goes, or its recent past when there is a reason.

pub mod flight;
pub mod open_waits;
pub mod recorder;
