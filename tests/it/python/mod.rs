//! Python's frames, locks and collector, on every interpreter that is installed.

mod frames;
mod top;
mod waits;
