//! `peeka serve`

mod http;

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::process::ExitCode;
use std::rc::Rc;

use anyhow::{Context, Result};

use self::http::{Page, Server};
use crate::analysis::metrics::Meter;
use crate::cli::args::{LiveArgs, ReadyArg, TargetArgs};
use crate::cli::capture::Live;
use crate::cli::capture::signals::Signals;
use crate::cli::messages::warn;
use crate::live::{self, LiveFeed, UntracedChildren};
use crate::model::{Batch, Feed, Metric, Nanos, Next, Per, Request, Timestamp, TotalsRequest};
use crate::render;

const EXAMPLES: &str = "\
Examples:
  sudo peeka serve                              metrics at http://127.0.0.1:9733/metrics
  sudo peeka serve --listen 0.0.0.0:9733        for a Prometheus on another host
  sudo peeka serve --cgroup /kubepods.slice     only the pods";

/// The maps are read this often even without a scrape, as a cgroup has a name only while it exists.
const READ_AT_LEAST_EVERY: Nanos = Nanos::millis(5_000);
/// Scrapes this close together share a page, so that eager clients cost little.
const PAGE_LIFE: Nanos = Nanos::millis(250);

/// Serve Prometheus metrics for the host and for each cgroup
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Where to listen; port 0 picks a free one
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:9733", value_parser = parse_address)]
    pub listen: SocketAddr,
    /// Give at most this many cgroups their own series; the rest add up as "other"
    #[arg(long, value_name = "N", default_value_t = 256)]
    pub max_cgroups: usize,
    #[command(flatten)]
    pub ready: ReadyArg,
    #[command(flatten)]
    pub target: TargetArgs,
    #[command(flatten)]
    pub live: LiveArgs,
}

fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let spelling = "give an address and a port, such as 0.0.0.0:9733, localhost:9733 or [::1]:9733";
    if let Ok(address) = text.parse() {
        return Ok(address);
    }
    let (host, port) =
        text.rsplit_once(':').filter(|(host, _)| !host.is_empty()).ok_or(spelling)?;
    let port: u16 = port.parse().or(Err(spelling))?;
    // A container may have no /etc/hosts.
    if host.eq_ignore_ascii_case("localhost") {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let addresses = (host, port).to_socket_addrs().into_iter().flatten();
    let preferring_ipv4 = addresses.min_by_key(SocketAddr::is_ipv6);
    preferring_ipv4.ok_or_else(|| format!("no address is known for that host; {spelling}"))
}

pub fn run(args: Args) -> Result<ExitCode> {
    let request = Request {
        target: args.target.target(!args.live.command.is_empty()),
        ready: args.ready.into(),
        totals: Some(TotalsRequest::with(Some((Metric::Delay, Per::Thread)))),
        cgroups: true,
        ..Request::default()
    };
    let mut server = Server::bind(args.listen).with_context(|| {
        format!("cannot listen on {}; --listen ADDRESS:PORT names another place", args.listen)
    })?;
    let signals = Signals::install()?;
    let feed = LiveFeed::start(&request, &args.live.options())?;
    let start = feed.header().start;
    warn(format!("serving http://{}/metrics", server.address()?));
    if let Some(notice) = UntracedChildren::of(&request.target).notice() {
        warn(notice);
    }
    let mut live = Live::begin(&args.live, signals, &request.target, start, None)?;

    let meter = Meter::new(request.ready, args.max_cgroups);
    let mut exporter = Exporter { feed, meter, read_at: start, page: None };
    while live.pause(Nanos::ZERO) {
        let Next::After(pause) = exporter.poll()? else { break };
        server.exchange(pause.into(), || exporter.page())?;
    }
    Ok(live.exit_code())
}

struct Exporter {
    feed: LiveFeed,
    meter: Meter,
    read_at: Timestamp,
    /// Made from the last reading, if a client asked for it.
    page: Option<Page>,
}

impl Exporter {
    fn poll(&mut self) -> Result<Next> {
        if live::now() - self.read_at >= READ_AT_LEAST_EVERY {
            self.read()?;
        }
        let mut batch = Batch::default();
        let next = self.feed.poll(&mut batch)?;
        self.meter.add(&batch);
        Ok(next)
    }

    fn page(&mut self) -> Result<Page> {
        if self.page.is_none() || live::now() - self.read_at >= PAGE_LIFE {
            self.read()?;
        }
        let render = || Rc::from(render::prometheus::page(self.meter.metrics()));
        Ok(Rc::clone(self.page.get_or_insert_with(render)))
    }

    fn read(&mut self) -> Result<()> {
        let mut batch = Batch::default();
        let capture = self.feed.checkpoint(&mut batch)?;
        self.meter.add(&batch);
        self.meter.settle(&capture);
        (self.read_at, self.page) = (live::now(), None);
        Ok(())
    }
}
