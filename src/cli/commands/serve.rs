//! `peeka serve`

use std::net::SocketAddr;
use std::process::ExitCode;

use anyhow::Result;

use crate::analysis::metrics::Meter;
use crate::cli::args::{LiveArgs, ReadyArg, TargetArgs};
use crate::cli::capture::Live;
use crate::cli::capture::signals::Signals;
use crate::cli::exporter::{self, DEFAULT_MAX_CGROUPS, Exporter, parse_address};
use crate::cli::messages::warn;
use crate::live::{LiveFeed, UntracedChildren};
use crate::model::{Batch, Feed, Nanos, Next, Request};

const EXAMPLES: &str = "\
Examples:
  sudo peeka serve                              metrics at http://127.0.0.1:9733/metrics
  sudo peeka serve --listen 0.0.0.0:9733        for a Prometheus on another host
  sudo peeka serve --cgroup /kubepods.slice     only the pods";

/// Serve Prometheus metrics for the host and for each cgroup
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Where to listen; port 0 picks a free one
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:9733", value_parser = parse_address)]
    pub listen: SocketAddr,
    /// Give at most this many cgroups their own series; the rest add up as "other"
    #[arg(long, value_name = "N", default_value_t = DEFAULT_MAX_CGROUPS)]
    pub max_cgroups: usize,
    #[command(flatten)]
    pub ready: ReadyArg,
    #[command(flatten)]
    pub target: TargetArgs,
    #[command(flatten)]
    pub live: LiveArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let request = exporter::with_metrics(Request {
        target: args.target.target(!args.live.command.is_empty()),
        ready: args.ready.into(),
        ..Request::default()
    });
    let mut server = exporter::listen(args.listen)?;
    let signals = Signals::install()?;
    let mut feed = LiveFeed::start(&request, &args.live.options())?;
    exporter::announce(&server)?;
    if let Some(notice) = UntracedChildren::of(&request.target).notice() {
        warn(notice);
    }
    let mut live = Live::begin(&args.live, signals, &request.target, feed.header().start, None)?;

    let mut exporter = Exporter::new(Meter::new(request.ready, args.max_cgroups));
    while live.pause(Nanos::ZERO) {
        if exporter.is_reading_due() {
            exporter.read(&mut feed)?;
        }
        let mut batch = Batch::default();
        let Next::After(pause) = feed.poll(&mut batch)? else { break };
        exporter.meter.add(&batch);
        server.exchange(pause.into(), || {
            if exporter.is_stale() {
                exporter.read(&mut feed)?;
            }
            Ok(exporter.page())
        })?;
    }
    Ok(live.exit_code())
}
