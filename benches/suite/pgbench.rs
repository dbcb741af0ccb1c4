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
use crate::tracer::{PERF_SCHED, RUNQLAT, Tracer, WHY};

const STRETCHES_A_ROUND: u32 = 8;
const STRETCH: Duration = Duration::from_secs(1);
/// At first peeka reads the server's symbols, and takes a burst of stacks.
const WARM_UP: Duration = Duration::from_secs(2);
/// The kernel frees a tracer's programs and maps after it has gone.
const COOL_DOWN: Duration = Duration::from_millis(300);

/// `perf sched record` is the peer: it sees what `why` sees of the scheduler, without the stacks.
/// What a tracer leaves behind could flatter the next, so `why` follows the empty hooks.
const ROWS: &[Tracer] = &[WHY, PERF_SCHED, RUNQLAT, Tracer::EmptyHooks];

/// The starts of a traced stretch, and of the untraced ones on either side.
struct Visit {
    before: Duration,
    traced: Duration,
    after: Duration,
}

/// When each transaction ended, in order.
struct Log(Vec<Duration>);

pub fn run(options: &Options) {
    println!("\nPercent of pgbench's rate that is lost under a tracer: median (quartiles)");
    let tracers: Vec<_> = ROWS.iter().copied().filter(|row| row.is_usable(options)).collect();
    if tracers.is_empty() {
        return;
    }
    let (log, visits) = visit(&tracers, u32::from(options.rounds) * STRETCHES_A_ROUND);
    for (&tracer, visits) in zip(&tracers, &visits) {
        let at_first = log.percent_lost(visits, |visit| log.rate(visit.traced - WARM_UP, WARM_UP));
        let later = log.percent_lost(visits, |visit| log.rate(visit.traced, STRETCH));
        print_row("first 2 s", tracer, at_first);
        print_row("from then on", tracer, later);
    }
}

/// The tracers take turns, so a slow minute touches them all alike. Returns the visits of each.
fn visit(tracers: &[Tracer], turns: u32) -> (Log, Vec<Vec<Visit>>) {
    let postgres = Postgres::start();
    let limit = 10 * turns * tracers.len() as u32;
    let mut command = postgres.command(&format!("pgbench -c 8 --log -T {limit}"));
    let pgbench = Process::spawn(&mut command);
    let log = command.get_current_dir().unwrap().join(format!("pgbench_log.{}", pgbench.pid()));

    let mut visits: Vec<Vec<Visit>> = tracers.iter().map(|_| Vec::new()).collect();
    let mut before = stretch_after(WARM_UP);
    for _ in 0..turns {
        for (tracer, visits) in zip(tracers, &mut visits) {
            let tracing = tracer.start(postgres.pid());
            let traced = stretch_after(WARM_UP);
            tracing.kill();
            let after = stretch_after(COOL_DOWN);
            visits.push(Visit { before, traced, after });
            before = after;
        }
    }
    // So that its buffered log reaches past the last stretch.
    sleep(WARM_UP);
    pgbench.signal(Signal::SIGTERM);
    pgbench.wait();

    let mut ends: Vec<_> = fs::read_to_string(log).unwrap().lines().filter_map(end_of).collect();
    ends.sort();
    assert!(ends.last() > Some(&(before + STRETCH)), "pgbench ended before the last stretch");
    (Log(ends), visits)
}

impl Log {
    fn rate(&self, start: Duration, length: Duration) -> f64 {
        let ended_by = |time: Duration| self.0.partition_point(|&end| end < time);
        (ended_by(start + length) - ended_by(start)) as f64 / length.as_secs_f64()
    }

    /// A round's stretches are added up first: the noise of one is lopsided, and would move a median.
    fn percent_lost(&self, visits: &[Visit], traced: impl Fn(&Visit) -> f64) -> Spread {
        let untraced = |visit: &Visit| {
            self.rate(visit.before, STRETCH).midpoint(self.rate(visit.after, STRETCH))
        };
        let lost = |round: &[Visit]| {
            let with: f64 = round.iter().map(&traced).sum();
            100.0 * (1.0 - with / round.iter().map(untraced).sum::<f64>())
        };
        visits.chunks(STRETCHES_A_ROUND as usize).map(lost).collect()
    }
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
