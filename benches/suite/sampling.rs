//! How much sampling the CPU slows a busy thread.

use std::process::Command;

use crate::support::{build, start_held};
use crate::tracer::Tracer;
use crate::{Options, slowdown};

const ROWS: [(&str, Tracer); 4] = [
    ("10 ms", Tracer::Peeka("top --pid PID")),
    ("10 ms", Tracer::Perf("record --call-graph dwarf -e cpu-clock -c 10000000 -p PID")),
    ("1 ms", Tracer::Peeka("top --interval 1ms --pid PID")),
    ("1 ms", Tracer::Perf("record --call-graph dwarf -e cpu-clock -c 1000000 -p PID")),
];

pub fn run(options: &Options) {
    println!("\nPercent of a busy thread's rate that is lost to sampling: median (quartiles)");
    for (interval, tracer) in ROWS.into_iter().filter(|row| row.1.is_usable(options)) {
        let lost = slowdown::percent(options, crunch, 1, tracer);
        println!("    {interval:14}{:22}{lost:24.2}", tracer.name());
    }
}

fn crunch(trace: &mut dyn FnMut(u32)) -> f64 {
    let mut workload = start_held(&mut Command::new(build("crunch.c")));
    trace(workload.pid());
    workload.release();
    workload.wait().text().trim().parse().unwrap()
}
