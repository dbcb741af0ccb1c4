//! How much a tracer slows a whole workload.

use crate::Options;
use crate::machine::AwayFromRing;
use crate::spread::Spread;
use crate::support::{Python, Truth, planted_held, start_workload};
use crate::tracer::*;

/// Does some work and returns its rate, in any unit. Before the work it calls `trace` with the
/// process to be traced.
pub type Workload = fn(trace: &mut dyn FnMut(u32)) -> f64;

/// With the runs in a round: it takes several to tell a percent from the noise.
const ROWS: &[(&str, Workload, u32, &[Tracer])] = &[
    ("uncontended", uncontended, 8, &[LAT, WHY]),
    (" at one speed", uncontended_steady, 8, &[WHY]),
    ("hotlock", hotlock, 1, &[RUNQLAT, LAT, WHY]),
    ("python", python, 1, &[Tracer::PySpy, TOP]),
];

pub fn run(options: &Options) {
    println!("\nPercent of a workload's rate that is lost under a tracer: median (quartiles)");
    for &(name, workload, runs, tracers) in ROWS {
        for &tracer in tracers.iter().filter(|tracer| tracer.is_usable(options)) {
            print_row(name, tracer, percent(options, workload, runs, tracer));
        }
    }
}

pub fn print_row(workload: &str, tracer: Tracer, percent: Spread) {
    println!("    {workload:14}{:22}{percent:24.2}", tracer.name());
}

/// Each traced run is compared with the untraced runs on either side of it.
pub fn percent(options: &Options, workload: Workload, runs: u32, tracer: Tracer) -> Spread {
    let mut before = workload(&mut |_| {});
    let rounds = (0..options.rounds).map(|_| {
        let (mut traced, mut untraced) = (0.0, 0.0);
        for _ in 0..runs {
            let mut tracing = None;
            traced += workload(&mut |pid| tracing = Some(tracer.start(pid)));
            drop(tracing);
            let after = workload(&mut |_| {});
            untraced += std::mem::replace(&mut before, after).midpoint(after);
        }
        100.0 * (1.0 - traced / untraced)
    });
    rounds.collect()
}

fn uncontended(trace: &mut dyn FnMut(u32)) -> f64 {
    lock_rate("uncontended", trace)
}

/// The same against the pace of the moment. That cancels the drift of the CPU's speed, and also any
/// slowing that lasts for milliseconds.
fn uncontended_steady(trace: &mut dyn FnMut(u32)) -> f64 {
    let truth = run_planted("uncontended", trace);
    truth.facts["undisturbed_ns"].as_f64().unwrap() / truth.threads[0].hold.total_ns as f64
}

fn hotlock(trace: &mut dyn FnMut(u32)) -> f64 {
    lock_rate("hotlock", trace)
}

/// The script has the ring's CPU to itself.
fn python(trace: &mut dyn FnMut(u32)) -> f64 {
    let mut script = start_workload(&mut Python::system().running("frames.py", "timed", "timed"));
    let _away = AwayFromRing::enter();
    trace(script.pid());
    script.send("\n");
    script.wait().text().trim().parse().unwrap()
}

fn run_planted(scenario: &str, trace: &mut dyn FnMut(u32)) -> Truth {
    let mut workload = planted_held(scenario, 0.5);
    trace(workload.pid());
    workload.release();
    workload.wait().truth()
}

fn lock_rate(scenario: &str, trace: &mut dyn FnMut(u32)) -> f64 {
    let truth = run_planted(scenario, trace);
    let acquisitions: u64 = truth.threads.iter().map(|t| t.wait.n.max(t.hold.n)).sum();
    acquisitions as f64 / (truth.end_ns - truth.start_ns) as f64
}
