//! `peeka events`

use std::process::ExitCode;

use anyhow::Result;

use crate::cli::output::{OutputArgs, TableOrJson};
use crate::live::counters;
use crate::model::PerfEvent;
use crate::render::counts;

/// List the events that `stat` and `top` can use on this machine, or describe one
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Describe this event
    #[arg(value_parser = PerfEvent::named)]
    name: Option<&'static PerfEvent>,
    #[command(flatten)]
    output: OutputArgs<TableOrJson>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut out = args.output.open(None)?;
    let events = args.name.map_or(PerfEvent::all(), std::slice::from_ref);
    let offers = events.iter().map(|event| Ok((event, counters::probe(event)?)));
    let offers = offers.collect::<Result<Vec<_>>>()?;
    let palette = out.palette;
    match (args.output.format(), args.name) {
        (TableOrJson::Json, _) => counts::events_json(&mut out, &offers)?,
        (TableOrJson::Table, Some(_)) => counts::event_details(&mut out, &offers[0])?,
        (TableOrJson::Table, None) => counts::event_list(&mut out, palette, &offers)?,
    }
    out.finish()?;
    Ok(ExitCode::SUCCESS)
}
