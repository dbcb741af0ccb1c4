//! Turns reports into text and files. One file per format.

pub mod json;
pub mod names;
pub mod profile;
pub mod text;
