//! `peeka completions`

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::Command;
use clap_complete::Shell;

const EXAMPLES: &str = "\
Examples:
  source <(peeka completions bash)
  peeka completions zsh > ~/.zfunc/_peeka
  peeka completions fish > ~/.config/fish/completions/peeka.fish";

/// Print a shell's script for completing peeka's commands and flags
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[arg(value_enum)]
    shell: Shell,
}

pub fn run(args: Args, mut peeka: Command) -> Result<ExitCode> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut peeka, "peeka", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}
