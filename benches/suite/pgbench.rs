//! How much a whole run of a tracer slows PostgreSQL under eight clients at scale 1, which mostly wait for one row.
//!
//! The rate drifts by a tenth between two stretches, however long they are. So one pgbench runs
//! throughout, and many short stretches are compared.

use std::fs;
use std::iter::zip;
use std::ops::Range;
use std::thread::sleep;
use std::time::{Duration, UNIX_EPOCH};

use nix::sys::signal::Signal;

use crate::Options;
use crate::slowdown::print_row;
use crate::spread::Spread;
use crate::support::{Postgres, Process};
use crate::tracer::Tracer;

const VISITS_A_ROUND: u32 = 3;
const UNTRACED: Duration = Duration::from_secs(2);
/// The kernel frees a tracer's programs and maps after it has gone.
const COOL_DOWN: Duration = Duration::from_millis(300);

/// `perf sched record` is the peer: it sees what `why` sees of the scheduler, without the stacks.
const ROWS: &[Tracer] =
    &[Tracer::Peeka("why --children --pid PID"), Tracer::Perf("sched record -- sleep 5")];

/// A span of time, by the clock of the log.
type Stretch = Range<Duration>;

/// A tracer's run from its start to its exit, and the untraced stretches on either side.
struct Visit {
    before: Stretch,
    traced: Stretch,
    after: Stretch,
}

/// When each transaction ended, in order.
struct Log(Vec<Duration>);

pub fn run(options: &Options) {
    println!("\nPercent of pgbench's rate that is lost under a tracer: median (quartiles)");
    let tracers: Vec<_> = ROWS.iter().copied().filter(|row| row.is_usable(options)).collect();
    if tracers.is_empty() {
        return;
    }
    let (log, visits) = visit(&tracers, u32::from(options.rounds) * VISITS_A_ROUND);
    for (&tracer, visits) in zip(&tracers, &visits) {
        print_row("start to exit", tracer, log.percent_lost(visits));
    }
}

/// The tracers take turns, so a slow minute touches them all alike. Returns the visits of each.
fn visit(tracers: &[Tracer], turns: u32) -> (Log, Vec<Vec<Visit>>) {
    let postgres = Postgres::start();
    let limit = 20 * turns * tracers.len() as u32;
    let mut command = postgres.command(&format!("pgbench -c 8 --log -T {limit}"));
    let pgbench = Process::spawn(&mut command);
    let log = command.get_current_dir().unwrap().join(format!("pgbench_log.{}", pgbench.pid()));

    let mut visits: Vec<Vec<Visit>> = tracers.iter().map(|_| Vec::new()).collect();
    sleep(UNTRACED);
    let mut before = stretch_of(|| sleep(UNTRACED));
    for _ in 0..turns {
        for (tracer, visits) in zip(tracers, &mut visits) {
            let traced = stretch_of(|| tracer.run_to_its_end(postgres.pid()));
            sleep(COOL_DOWN);
            let after = stretch_of(|| sleep(UNTRACED));
            visits.push(Visit { before, traced, after: after.clone() });
            before = after;
        }
    }
    // So that its buffered log reaches past the last stretch.
    sleep(UNTRACED);
    pgbench.signal(Signal::SIGTERM);
    pgbench.wait();

    let mut ends: Vec<_> = fs::read_to_string(log).unwrap().lines().filter_map(end_of).collect();
    ends.sort();
    assert!(ends.last() > Some(&before.end), "pgbench ended before the last stretch");
    (Log(ends), visits)
}

impl Log {
    fn rate(&self, stretch: &Stretch) -> f64 {
        let ended_by = |time: Duration| self.0.partition_point(|&end| end < time);
        (ended_by(stretch.end) - ended_by(stretch.start)) as f64
            / (stretch.end - stretch.start).as_secs_f64()
    }

    /// A round's stretches are added up first: the noise of one is lopsided, and would move a median.
    fn percent_lost(&self, visits: &[Visit]) -> Spread {
        let untraced = |visit: &Visit| self.rate(&visit.before).midpoint(self.rate(&visit.after));
        let lost = |round: &[Visit]| {
            let with: f64 = round.iter().map(|visit| self.rate(&visit.traced)).sum();
            100.0 * (1.0 - with / round.iter().map(untraced).sum::<f64>())
        };
        visits.chunks(VISITS_A_ROUND as usize).map(lost).collect()
    }
}

fn stretch_of(action: impl FnOnce()) -> Stretch {
    let start = UNIX_EPOCH.elapsed().unwrap();
    action();
    start..UNIX_EPOCH.elapsed().unwrap()
}

/// When the transaction of a line of the log ended.
fn end_of(line: &str) -> Option<Duration> {
    let mut fields = line.split(' ').skip(4).map(|field| field.parse().ok());
    Some(Duration::from_secs(fields.next()??) + Duration::from_micros(fields.next()??))
}
