//! What peeka's own process costs: time to start, memory, and CPU.

use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use crate::ring::Ring;
use crate::spread::Spread;
use crate::support::planted;
use crate::tracer::*;
use crate::{Options, usage};

const COMMANDS: &[Tracer] = &[LAT, TIMEHIST, RECORD, OFFCPU, WHY, WATCH, SERVE];

fn commands(options: &Options) -> impl Iterator<Item = &Tracer> {
    COMMANDS.iter().filter(|tracer| tracer.is_usable(options))
}

pub fn startup(options: &Options) {
    println!("\nMilliseconds until tracing has begun: median (quartiles)");
    let ring = Ring::start(2);
    for tracer in commands(options) {
        let times = (0..options.rounds).map(|_| {
            let start = Instant::now();
            let _tracing = tracer.start(ring.pid());
            start.elapsed().as_secs_f64() * 1e3
        });
        println!("    {:22}{:24}", tracer.name(), times.collect::<Spread>());
    }
}

pub fn memory(options: &Options) {
    const THREADS: u64 = 12_000;
    println!("\nMiB with {THREADS} threads: peak resident + kernel maps, and ms to the report");
    for tracer in commands(options) {
        let mut ring = Ring::start(THREADS);
        usage::forget_own_peak();
        let tracing = tracer.start(ring.pid());
        ring.pass(20 * THREADS);
        let maps = usage::bpf_maps_mib(tracing.process());
        let stopped = Instant::now();
        tracing.process().signal(Signal::SIGINT);
        let resident = usage::peak_resident_mib(tracing.process());
        let (total, report) = (resident + maps, stopped.elapsed().as_millis());
        println!("    {:22}{resident:6.1} +{maps:6.1} ={total:6.1}{report:8}", tracer.name());
    }
}

pub fn growth(options: &Options) {
    println!("\nPeak resident MiB on hotlock, after 3 s and after 30 s");
    for tracer in [WHY].into_iter().filter(|tracer| tracer.is_usable(options)) {
        let [short, long] = [3, 30].map(|seconds| {
            let workload = planted("hotlock", 40.0);
            usage::forget_own_peak();
            let tracing = tracer.start(workload.pid());
            sleep(Duration::from_secs(seconds));
            tracing.process().signal(Signal::SIGINT);
            usage::peak_resident_mib(tracing.process())
        });
        println!("    {:22}{short:8.1}{long:8.1}", tracer.name());
    }
}

pub fn cpu(options: &Options) {
    println!("\nPercent of one CPU in peeka's process: quiet, and on rings of 2 and 2000 threads");
    for tracer in commands(options) {
        let quiet = cpu_percent(*tracer, 2, |_| sleep(Duration::from_millis(100)));
        let [few, many] = [2, 2_000].map(|threads| {
            cpu_percent(*tracer, threads, |ring| {
                ring.pass(20_000);
            })
        });
        println!("    {:22}{quiet:8.2}{few:8.1}{many:8.1}", tracer.name());
    }
}

fn cpu_percent(tracer: Tracer, threads: u64, mut activity: impl FnMut(&mut Ring)) -> f64 {
    let mut ring = Ring::start(threads);
    let tracing = tracer.start(ring.pid());
    activity(&mut ring);
    let (start, used_before) = (Instant::now(), usage::cpu_time(tracing.process()));
    while start.elapsed() < Duration::from_secs(2) {
        activity(&mut ring);
    }
    100.0 * (usage::cpu_time(tracing.process()) - used_before).div_duration_f64(start.elapsed())
}
