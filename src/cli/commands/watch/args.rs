//! The flags of `peeka watch`.

use std::net::SocketAddr;
use std::path::PathBuf;

use crate::cli::args::{LiveArgs, ReadyArg, TargetArgs, parse_duration, parse_positive_duration};
use crate::cli::exporter::{DEFAULT_MAX_CGROUPS, parse_address};
use crate::model::{Bytes, Nanos};
use crate::watch::CpuShare;

/// A recording must hold the longest window.
const SHORTEST_PAST: Nanos = Nanos::millis(7_000);

const EXAMPLES: &str = "\
Examples:
  sudo peeka watch --dir inc --cgroup /system.slice/db.service   one service, across restarts
  sudo peeka watch --dir inc -p 4242 --threshold 500ms           only longer trouble
  sudo peeka watch --dir inc --json --listen 0.0.0.0:9733        the machine, with metrics
  peeka why -i inc/incident-20270105T031522.417Z-lock.peeka      one incident, in full";

/// Stay on, and save each incident with its cause
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Where to save each incident's recording; it is made if need be
    #[arg(long, value_name = "DIR")]
    pub dir: PathBuf,
    /// A cause is an incident if it makes a thread wait this long
    #[arg(long, value_name = "TIME", default_value = "100ms", value_parser = parse_positive_duration)]
    pub threshold: Nanos,
    /// How much of the past each recording holds
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = parse_past)]
    pub last: Nanos,
    /// Print each incident as a line of JSON
    #[arg(long)]
    pub json: bool,
    /// Serve the metrics of `serve` here, with lost time and incidents; port 0 picks a free one
    #[arg(long, value_name = "ADDRESS:PORT", value_parser = parse_address)]
    pub listen: Option<SocketAddr>,
    #[command(flatten)]
    pub ready: ReadyArg,

    /// Remove the oldest recordings when they take more than this
    #[arg(long, value_name = "SIZE", default_value = "512M", value_parser = parse_size, help_heading = "Limits")]
    pub max_size: Bytes,
    /// Remove recordings that are older than this
    #[arg(long, value_name = "TIME", default_value = "30d", value_parser = parse_positive_duration, help_heading = "Limits")]
    pub max_age: Nanos,
    /// Rest now and then, rather than use more than this share of one CPU
    #[arg(long, value_name = "PERCENT", default_value = "20%", value_parser = parse_cpu_share, help_heading = "Limits")]
    pub max_cpu: CpuShare,
    /// Shed detail, rather than use more memory than this
    #[arg(long, value_name = "SIZE", default_value = "256M", value_parser = parse_size, help_heading = "Limits")]
    pub max_memory: Bytes,
    /// Give at most this many cgroups their own series; the rest add up as "other"
    #[arg(long, value_name = "N", default_value_t = DEFAULT_MAX_CGROUPS, help_heading = "Limits")]
    pub max_cgroups: usize,

    #[command(flatten)]
    pub target: TargetArgs,
    #[command(flatten)]
    pub live: LiveArgs,
}

fn parse_past(text: &str) -> Result<Nanos, String> {
    let length = parse_duration(text)?;
    (length >= SHORTEST_PAST).then_some(length).ok_or_else(|| "give a time of at least 7s".into())
}

/// As in systemd, `M` is a power of two.
fn parse_size(text: &str) -> Result<Bytes, String> {
    let size = parse_size::Config::new().with_binary().parse_size(text).ok();
    let size = size.filter(|&bytes| bytes >= 64 << 10).map(Bytes);
    size.ok_or_else(|| "give a size of at least 64K, such as 200M or 2G".into())
}

fn parse_cpu_share(text: &str) -> Result<CpuShare, String> {
    let percent = text.strip_suffix('%').unwrap_or(text).parse::<u16>().ok();
    let share =
        percent.filter(|&percent| percent > 0).map(|percent| CpuShare(f64::from(percent) / 100.0));
    share.ok_or_else(|| "give a whole percentage of one CPU, such as 5% or 200%".into())
}
