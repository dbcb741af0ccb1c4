//! What peeka says on standard error.

use std::fmt::Display;
use std::io::{self, Write};

use clap::error::ErrorKind;

use crate::model::text::printable;

/// An error in the arguments that clap cannot see. It ends peeka with status 2.
pub fn usage(message: impl Display) -> anyhow::Error {
    clap::Error::raw(ErrorKind::ValueValidation, message).into()
}

/// One line on standard error, which may be closed.
pub fn warn(message: impl Display) {
    let _ = writeln!(io::stderr(), "peeka: {}", printable(&message.to_string()));
}
