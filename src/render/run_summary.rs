//! The table of `timehist --summary`, in perf's layout.

use std::io::{self, Write};

use super::text::{Millis, OrDash};
use super::timehist::label;
use crate::analysis::run_summary::Runs;
use crate::model::Nanos;
use crate::model::text::counted;

const HEADER: &str = "
Runtime summary
                          comm  parent   sched-in     run-time    min-run     avg-run     max-run  stddev  migrations
                                          (count)       (msec)     (msec)      (msec)      (msec)       %";

pub fn write(out: &mut dyn Write, threads: &[Runs]) -> io::Result<()> {
    writeln!(out, "{HEADER}\n{}", "-".repeat(117))?;
    let millis = |time: Option<Nanos>| OrDash(time.map(Millis));
    for runs in threads {
        writeln!(
            out,
            "{:>30} {:>7} {:>10} {:>12} {:>10} {:>11} {:>11} {:>7} {:>11}",
            label(&runs.thread),
            OrDash(runs.thread.parent),
            runs.slices,
            millis(runs.max_run_ns.and(Some(runs.run_ns))),
            millis(runs.min_run_ns),
            millis(runs.avg_run_ns),
            millis(runs.max_run_ns),
            OrDash(runs.stddev_pct.map(|pct| format!("{pct:.2}"))),
            runs.migrations,
        )?;
    }
    let slices: u64 = threads.iter().map(|runs| runs.slices).sum();
    let run = Millis(threads.iter().map(|runs| runs.run_ns).sum());
    writeln!(
        out,
        "\n{}, {}, {run} ms of run time",
        counted(threads.len(), "thread"),
        counted(slices, "slice")
    )
}
