//! The cost that each tracer adds to one context switch.

use crate::Options;
use crate::ring::Ring;
use crate::spread::Spread;
use crate::tracer::*;

/// Takes a tracer of stacks past its first sight of every thread, and its reading of symbols.
const SETTLING_HOPS: u64 = 100_000;

/// Each tracer, and the peer that it is compared with.
const ROWS: &[(Tracer, Option<Tracer>)] = &[
    (Tracer::EmptyHooks, Some(RUNQLAT)),
    (RUNQLAT, None),
    (LAT, Some(RUNQLAT)),
    (SERVE, Some(LAT)),
    (PERF_SCHED, None),
    (TIMEHIST, Some(PERF_SCHED)),
    (RECORD, Some(PERF_SCHED)),
    (OFFCPUTIME, None),
    (OFFCPU, Some(OFFCPUTIME)),
];

pub fn run(options: &Options) {
    println!("\nAdded nanoseconds a switch: median (quartiles), and the ratio to a peer");
    let rows: Vec<_> = ROWS.iter().filter(|row| row.0.is_usable(options)).collect();
    if rows.is_empty() {
        return;
    }
    for threads in [2, 2_000] {
        let (mut untraced, mut paces) = (Vec::new(), Vec::new());
        let mut added = vec![Vec::new(); rows.len()];
        // Each round visits every tracer, so a slow minute touches them all alike.
        for _ in 0..options.rounds {
            let mut ring = Ring::start(threads);
            for ((tracer, _), added) in rows.iter().zip(&mut added) {
                let before = ring.sample();
                let tracing = tracer.start(ring.pid());
                if [OFFCPUTIME, OFFCPU].contains(tracer) {
                    ring.pass(SETTLING_HOPS);
                }
                let traced = ring.sample();
                drop(tracing);
                let baseline = before.cost.midpoint(ring.sample().cost);
                added.push(traced.cost - baseline);
                untraced.push(baseline);
                paces.push(before.pace);
            }
        }

        let pace = Spread::from_iter(paces).median;
        let in_nanos = |costs: Vec<f64>| costs.iter().map(|cost| cost * pace).collect::<Spread>();
        println!("  {threads} threads; untraced, a switch takes {}", in_nanos(untraced));
        let added: Vec<Spread> = added.into_iter().map(in_nanos).collect();
        for ((tracer, peer), cost) in rows.iter().zip(&added) {
            let ratio = rows.iter().position(|row| Some(row.0) == *peer).map(|at| {
                format!("  {:.2} of {}", cost.median / added[at].median, rows[at].0.name())
            });
            println!("    {:22}{cost:24}{}", tracer.name(), ratio.unwrap_or_default());
        }
    }
}
