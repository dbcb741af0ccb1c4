//! `peeka manual`, which packaging uses.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::builder::Resettable;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use crate::cli::files::Content;
use crate::cli::output::Output;

/// Write a man page for each command
#[derive(Debug, clap::Args)]
pub struct Args {
    /// An existing directory, such as /usr/local/share/man/man1
    pub directory: PathBuf,
}

pub fn run(args: Args, commands: clap::Command) -> Result<ExitCode> {
    let mut commands = commands.disable_help_subcommand(true);
    commands.build();
    write_pages(&commands, &args.directory)
        .with_context(|| format!("cannot write man pages in {:?}", args.directory))?;
    Ok(ExitCode::SUCCESS)
}

fn write_pages(command: &clap::Command, directory: &Path) -> Result<()> {
    let page = Man::new(command.clone().after_help(Resettable::Reset))
        .source(concat!("peeka ", env!("CARGO_PKG_VERSION")));
    let path = directory.join(page.get_filename());
    let mut file = Output::open(Some(&path), Content::Report, None)?;
    page.render(&mut file)?;

    // As plain text, their columns would be filled like a paragraph.
    if let Some(examples) = command.get_after_help().map(ToString::to_string) {
        let mut section = Roff::new();
        section.control("SH", ["EXAMPLES"]).control("nf", []);
        for line in examples.lines().filter(|&line| line != "Examples:") {
            section.text([roman(line.strip_prefix("  ").unwrap_or(line))]);
        }
        section.control("fi", []).to_writer(&mut file)?;
    }
    file.finish()?;
    let mut shown = command.get_subcommands().filter(|command| !command.is_hide_set());
    shown.try_for_each(|command| write_pages(command, directory))
}
