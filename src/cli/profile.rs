//! What `offcpu` and `top` share.

use std::io;
use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;

use super::args::NativeArg;
use super::messages::{usage, warn};
use super::output::{Format, Output, OutputArgs, state_capture};
use crate::analysis::profile::{Layers, Profile};
use crate::model::{Capture, Header};
use crate::render::profile::{few_samples, flame, folded, pprof};
use crate::render::text::warnings;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum ProfileFormat {
    /// Text, for reading
    #[default]
    #[value(aliases = ["text", "txt"])]
    Table,
    #[value(aliases = ["jsonl", "ndjson"])]
    Json,
    /// One line for each stack, for flame graph tools
    #[value(alias = "collapsed")]
    Folded,
    /// For `go tool pprof`
    #[value(aliases = ["pb", "pb.gz", "pprof.gz", "prof"])]
    Pprof,
    /// A flame graph
    Svg,
    /// Text: each function with its callers and callees
    Tree,
    /// The call graph, for Graphviz
    #[value(alias = "gv")]
    Dot,
}

impl Format for ProfileFormat {
    const JSON: Self = Self::Json;
}

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct LayerArgs {
    /// Leave out kernel frames, and kernel threads
    #[arg(short = 'U', long, conflicts_with = "kernel_only")]
    user_only: bool,
    /// Leave out user frames
    #[arg(short = 'K', long)]
    kernel_only: bool,
    #[command(flatten)]
    pub native: NativeArg,
}

impl From<LayerArgs> for Layers {
    fn from(args: LayerArgs) -> Self {
        match args {
            LayerArgs { user_only: true, .. } => Self::User,
            LayerArgs { kernel_only: true, .. } => Self::Kernel,
            _ => Self::Both,
        }
    }
}

pub fn open(args: &OutputArgs<ProfileFormat>, input: Option<&Path>) -> Result<Output> {
    let out = args.open(input)?;
    if out.is_terminal && args.format() == ProfileFormat::Pprof {
        return Err(usage("a pprof profile is binary; give -o FILE, or a pipe"));
    }
    Ok(out)
}

/// Writes a format that is the same for every profile.
pub fn export(
    out: &mut Output,
    format: ProfileFormat,
    profile: &Profile,
    header: &Header,
    capture: &Capture,
) -> io::Result<()> {
    match format {
        ProfileFormat::Folded => folded::write(out, profile)?,
        ProfileFormat::Pprof => pprof::write(out, profile, header, capture)?,
        _ => return flame::write(out, profile, capture),
    }
    // These two have no place to say what they miss.
    few_samples(profile).into_iter().for_each(warn);
    if warnings(capture).next().is_some() {
        state_capture(capture);
    }
    Ok(())
}
