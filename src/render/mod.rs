//! Turns reports into text and files. One file per format.

pub mod json;
pub mod text;
