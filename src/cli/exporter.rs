//! The metrics that `serve` and `watch` keep, and the page that shows them.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::rc::Rc;

use anyhow::{Context, Result};

use super::http::{Page, Server};
use super::messages::warn;
use crate::analysis::metrics::Meter;
use crate::live::{self, LiveFeed};
use crate::model::{Batch, Capture, Feed, Metric, Nanos, Per, Request, Timestamp, TotalsRequest};
use crate::render;

pub const DEFAULT_MAX_CGROUPS: usize = 256;
/// The maps are read this often even without a scrape, as a cgroup has a name only while it exists.
const READ_AT_LEAST_EVERY: Nanos = Nanos::millis(5_000);
/// Scrapes this close together share a page, so that eager clients cost little.
const PAGE_LIFE: Nanos = Nanos::millis(250);

pub fn parse_address(text: &str) -> Result<SocketAddr, String> {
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

pub fn listen(address: SocketAddr) -> Result<Server> {
    Server::bind(address).with_context(|| {
        format!("cannot listen on {address}; --listen ADDRESS:PORT names another place")
    })
}

pub fn announce(server: &Server) -> Result<()> {
    warn(format!("serving http://{}/metrics", server.address()?));
    Ok(())
}

/// Adds to a request what the metrics need.
pub fn with_metrics(request: Request) -> Request {
    let totals = Some(TotalsRequest::with(Some((Metric::Delay, Per::Thread))));
    Request { totals, cgroups: true, ..request }
}

pub struct Exporter {
    pub meter: Meter,
    read_at: Timestamp,
    /// Made from the last reading, if a client asked for it.
    page: Option<Page>,
}

impl Exporter {
    pub fn new(meter: Meter) -> Self {
        Self { meter, read_at: live::now(), page: None }
    }

    pub fn is_reading_due(&self) -> bool {
        live::now() - self.read_at >= READ_AT_LEAST_EVERY
    }

    /// Whether a scrape should be answered from a new reading.
    pub fn is_stale(&self) -> bool {
        self.page.is_none() || live::now() - self.read_at >= PAGE_LIFE
    }

    /// Takes the feed's totals, and describes the time since the last reading.
    pub fn read(&mut self, feed: &mut LiveFeed) -> Result<Capture> {
        let mut batch = Batch::default();
        let capture = feed.checkpoint(&mut batch)?;
        self.meter.add(&batch);
        self.meter.settle(&capture);
        (self.read_at, self.page) = (live::now(), None);
        Ok(capture)
    }

    /// For a change that no reading has brought.
    pub fn forget_page(&mut self) {
        self.page = None;
    }

    pub fn page(&mut self) -> Page {
        let render = || Rc::from(render::prometheus::page(self.meter.metrics()));
        Rc::clone(self.page.get_or_insert_with(render))
    }
}
