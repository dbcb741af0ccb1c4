//! `peeka sched script`

use std::process::ExitCode;

use anyhow::Result;

use crate::analysis::cast::Cast;
use crate::cli::args::SourceArgs;
use crate::cli::capture::Run;
use crate::cli::files::Content;
use crate::cli::output::{self, OutputArgs, TableOrJson};
use crate::model::{Contents, Request};
use crate::render::{json, script};

const EXAMPLES: &str = "\
Examples:
  peeka sched script -i peeka.data --time 86401.739038,86401.739797   the events of one delay
  sudo peeka sched script -p 4242 -d 1                                one process, live";

/// The scheduler's events, one a line, as `perf script`
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Print times with nine decimals
    #[arg(long)]
    pub ns: bool,
    /// Begin with what the capture knows of its machine and its clock
    #[arg(long)]
    pub header: bool,
    #[command(flatten)]
    pub source: SourceArgs,
    #[command(flatten)]
    pub output: OutputArgs<TableOrJson>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let events = Contents::default().with_scheduling();
    let request = Request { target: args.source.target(), events, ..Request::default() };
    let input = args.source.input.input.as_deref();
    let format = args.output.format();
    let content = match format {
        TableOrJson::Table => Content::TextTrace,
        TableOrJson::Json => Content::Events,
    };
    let mut out = args.output.open_for(content, input)?;
    let mut run = Run::start(&args.source, &request, None)?;
    run.hide_progress();

    match format {
        _ if !args.header => {}
        TableOrJson::Table => script::write_header(&mut out, run.header())?,
        TableOrJson::Json => script::write_header_json(&mut out, run.header())?,
    }
    let mut cast = Cast::new(&request.target);
    let capture = run.until_end(|batch| {
        for event in &batch.events {
            let Some(actors) = cast.apply(event).filter(|actors| actors.wanted) else { continue };
            match format {
                TableOrJson::Table => script::write_text(&mut out, event, &actors, args.ns)?,
                TableOrJson::Json => script::write_json(&mut out, event, &actors)?,
            }
        }
        if input.is_none() { out.show_so_far() } else { Ok(()) }
    })?;
    if format == TableOrJson::Json {
        json::record(&mut out, "capture", &capture)?;
    }
    out.finish()?;
    if format == TableOrJson::Table {
        output::state_capture(&capture);
    }
    Ok(run.exit_code())
}
