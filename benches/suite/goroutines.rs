//! What sampling goroutines costs: the rate that a Go HTTP server loses, and peeka's own CPU time.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use crate::slowdown::print_row;
use crate::spread::Spread;
use crate::support::{Process, build, start_workload};
use crate::tracer::{OFFCPU, PERF_SCHED, Tracer, WHY};
use crate::{Options, usage};

const CONNECTIONS: usize = 16;
const STRETCH: Duration = Duration::from_secs(1);
/// At first peeka reads the server's symbols, and takes a burst of stacks.
const WARM_UP: Duration = Duration::from_secs(2);
/// The kernel frees a tracer's programs and maps after it has gone.
const COOL_DOWN: Duration = Duration::from_millis(300);

fn start(scenario: &str, idle: u32) -> Process {
    let arguments = [scenario, "3600", &idle.to_string()];
    start_workload(Command::new(build("goroutines.go")).args(arguments))
}

pub fn server(options: &Options) {
    println!("\nPercent of a Go server's rate that is lost under a tracer: median (quartiles)");
    let tracers: Vec<_> = [WHY, PERF_SCHED].into_iter().filter(|t| t.is_usable(options)).collect();
    let server = start("serve", 0);
    let address = server.stdout();
    let answers = AtomicU64::new(0);
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..CONNECTIONS {
            scope.spawn(|| keep_asking(address.trim(), &answers, &is_over));
        }
        // The server is stopped even by a panic, which ends the clients too.
        let server = server;
        let losses = percents_lost(options, &tracers, server.pid(), &answers);
        is_over.store(true, Ordering::Relaxed);
        for (&tracer, lost) in tracers.iter().zip(losses) {
            print_row("go server", tracer, Spread::from_iter(lost));
        }
    });
}

/// The tracers take turns. Each stretch is compared with the untraced ones on either side.
fn percents_lost(
    options: &Options,
    tracers: &[Tracer],
    pid: u32,
    answers: &AtomicU64,
) -> Vec<Vec<f64>> {
    let rate_after = |pause| {
        sleep(pause);
        let before = answers.load(Ordering::Relaxed);
        let began = Instant::now();
        sleep(STRETCH);
        (answers.load(Ordering::Relaxed) - before) as f64 / began.elapsed().as_secs_f64()
    };
    let mut losses = vec![Vec::new(); tracers.len()];
    let mut before = rate_after(WARM_UP);
    for _ in 0..options.rounds {
        for (tracer, lost) in tracers.iter().zip(&mut losses) {
            let tracing = tracer.start(pid);
            let traced = rate_after(WARM_UP);
            tracing.kill();
            let after = rate_after(COOL_DOWN);
            lost.push(100.0 * (1.0 - traced / before.midpoint(after)));
            before = after;
        }
    }
    losses
}

/// An answer is small enough to come in one piece.
fn keep_asking(address: &str, answers: &AtomicU64, is_over: &AtomicBool) {
    let mut connection = TcpStream::connect(address).unwrap();
    let mut answer = [0; 4096];
    while !is_over.load(Ordering::Relaxed)
        && connection.write_all(b"GET / HTTP/1.1\r\nHost: bench\r\n\r\n").is_ok()
        && connection.read(&mut answer).is_ok_and(|length| length > 0)
    {
        answers.fetch_add(1, Ordering::Relaxed);
    }
}

pub fn crowd(options: &Options) {
    println!(
        "\nPercent of one CPU in peeka's process, beside 0, 10,000 and 100,000 idle goroutines"
    );
    for tracer in [OFFCPU, WHY].into_iter().filter(|tracer| tracer.is_usable(options)) {
        let [none, some, many] = [0, 10_000, 100_000].map(|idle| {
            let workload = start("convoy", idle);
            let tracing = tracer.start(workload.pid());
            sleep(STRETCH);
            let began = Instant::now();
            let used_before = usage::cpu_time(tracing.process());
            sleep(2 * STRETCH);
            let used = usage::cpu_time(tracing.process()) - used_before;
            100.0 * used.div_duration_f64(began.elapsed())
        });
        println!("    {:22}{none:8.1}{some:8.1}{many:8.1}", tracer.name());
    }
}
