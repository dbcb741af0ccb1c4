//! `peeka manual`, which packaging uses.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

/// Write a man page for each command
#[derive(Debug, clap::Args)]
pub struct Args {
    /// An existing directory, such as /usr/local/share/man/man1
    pub directory: PathBuf,
}

pub fn run(args: Args, commands: clap::Command) -> Result<ExitCode> {
    clap_mangen::generate_to(commands, &args.directory)
        .with_context(|| format!("cannot write man pages in {:?}", args.directory))?;
    Ok(ExitCode::SUCCESS)
}
