//! The cost that each tracer adds to one context switch.

use crate::Options;
use crate::ring::Ring;
use crate::spread::Spread;
use crate::tracer::*;

/// Takes a tracer of stacks past its first sight of every thread, and its reading of symbols.
const SETTLING_HOPS: u64 = 100_000;

const RUNQLATS: &[Tracer] = &[RUNQLAT, Tracer::Newest(&RUNQLAT)];
const PERFS: &[Tracer] = &[PERF_SCHED, Tracer::Newest(&PERF_SCHED)];
const OFFCPUTIMES: &[Tracer] = &[OFFCPUTIME, Tracer::Newest(&OFFCPUTIME)];

/// Each tracer, and the peers that it is compared with.
const ROWS: &[(Tracer, &[Tracer])] = &[
    (Tracer::EmptyHooks, RUNQLATS),
    (RUNQLATS[0], &[]),
    (RUNQLATS[1], &[]),
    (LAT, RUNQLATS),
    (SERVE, &[LAT]),
    (PERFS[0], &[]),
    (PERFS[1], &[]),
    (TIMEHIST, PERFS),
    (RECORD, PERFS),
    (WHY, PERFS),
    (WATCH, RUNQLATS),
    (OFFCPUTIMES[0], &[]),
    (OFFCPUTIMES[1], &[]),
    (OFFCPU, OFFCPUTIMES),
];

pub fn run(options: &Options) {
    println!("\nAdded nanoseconds a switch: median (quartiles), and the ratios to peers");
    let rows: Vec<_> = ROWS.iter().filter(|(tracer, _)| tracer.is_usable(options)).collect();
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
                if OFFCPUTIMES.contains(tracer) || [OFFCPU, WHY, WATCH].contains(tracer) {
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
        for ((tracer, peers), cost) in rows.iter().zip(&added) {
            print!("    {:26}{cost:24}", tracer.name());
            for ((other, _), others_cost) in rows.iter().zip(&added) {
                if peers.contains(other) {
                    print!("  {:.2} of {}", cost.median / others_cost.median, other.name());
                }
            }
            println!();
        }
    }
}
