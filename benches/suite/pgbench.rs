//! How much a tracer slows PostgreSQL under eight clients at scale 1, which mostly wait for one row.
//!
//! The rate drifts by a tenth between two stretches, however long they are. So one pgbench runs
//! throughout, and many short stretches are compared.

use std::fs;
use std::iter::zip;
use std::thread::sleep;
use std::time::{Duration, UNIX_EPOCH};

use nix::sys::signal::Signal;

use crate::Options;
use crate::slowdown::print_row;
use crate::spread::Spread;
use crate::support::{Postgres, Process};
use crate::tracer::{Tracer, WHY};

const STRETCHES_A_ROUND: u32 = 8;
const STRETCH: Duration = Duration::from_secs(1);
/// At first peeka reads the server's symbols, and takes a burst of stacks.
const WARM_UP: Duration = Duration::from_secs(2);
/// The kernel frees a tracer's programs and maps after it has gone.
const COOL_DOWN: Duration = Duration::from_millis(300);

/// The percent of the rate that is lost while a tracer warms up, and from then on.
struct Lost {
    at_first: Spread,
    later: Spread,
}

pub fn run(options: &Options) {
    println!("\nPercent of pgbench's rate that is lost under a tracer: median (quartiles)");
    if WHY.is_usable(options) {
        let lost = percent(options, WHY);
        print_row("first 2 s", WHY, lost.at_first);
        print_row("from then on", WHY, lost.later);
    }
}

/// A round's traced stretches are compared with the untraced ones on either side of them. They are
/// added up first: the noise of one is lopsided, and would move a median.
fn percent(options: &Options, tracer: Tracer) -> Lost {
    let postgres = Postgres::start().expect("`make bench` installs PostgreSQL");
    let count = u32::from(options.rounds) * STRETCHES_A_ROUND;
    let mut command = postgres.command(&format!("pgbench -c 8 --log -T {}", 10 * count));
    let pgbench = Process::spawn(&mut command);
    let log = command.get_current_dir().unwrap().join(format!("pgbench_log.{}", pgbench.pid()));

    let (mut untraced, mut traced) = (vec![stretch_after(WARM_UP)], Vec::new());
    for _ in 0..count {
        let tracing = tracer.start(postgres.pid());
        traced.push(stretch_after(WARM_UP));
        tracing.kill();
        untraced.push(stretch_after(COOL_DOWN));
    }
    // So that its buffered log reaches past the last stretch.
    sleep(WARM_UP);
    pgbench.signal(Signal::SIGTERM);
    pgbench.wait();

    let ends: Vec<_> = fs::read_to_string(log).unwrap().lines().filter_map(end_of).collect();
    let rate = |start: Duration, length: Duration| {
        let count = ends.iter().filter(|end| (start..start + length).contains(end)).count();
        count as f64 / length.as_secs_f64()
    };
    let around = |two: &[Duration]| rate(two[0], STRETCH).midpoint(rate(two[1], STRETCH));
    let around = rounds(untraced.windows(2).map(around).collect());
    let lost = |rates| {
        let pairs = zip(rounds(rates), &around);
        pairs.map(|(with, without)| 100.0 * (1.0 - with / without)).collect()
    };
    Lost {
        at_first: lost(traced.iter().map(|&start| rate(start - WARM_UP, WARM_UP)).collect()),
        later: lost(traced.iter().map(|&start| rate(start, STRETCH)).collect()),
    }
}

fn rounds(rates: Vec<f64>) -> Vec<f64> {
    rates.chunks(STRETCHES_A_ROUND as usize).map(|round| round.iter().sum()).collect()
}

/// Lets a stretch pass, and returns its start by the clock of the log.
fn stretch_after(pause: Duration) -> Duration {
    sleep(pause);
    let start = UNIX_EPOCH.elapsed().unwrap();
    sleep(STRETCH);
    start
}

/// When the transaction of a line of the log ended.
fn end_of(line: &str) -> Option<Duration> {
    let mut fields = line.split(' ').skip(4).map(|field| field.parse().ok());
    Some(Duration::from_secs(fields.next()??) + Duration::from_micros(fields.next()??))
}
