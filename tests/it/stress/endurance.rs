//! Several peekas at once, under minutes of switches and forks.

use std::env;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::{allocated_mib, count, last_record};
use crate::support::*;

/// What an allocator may keep of a burst.
const SLACK_MIB: f64 = 4.0;
/// Fills the bounded tables, and ends before the pids go round and so hide one that is not.
const WARM_UP: Duration = Duration::from_secs(50);
/// By then `why` has also filled the tables of rivals and chains of each thread of the ring.
const SLOW_WARM_UP: Duration = Duration::from_secs(200);

/// Memory swings between a report and the next trimming of the heap. This spans two such cycles.
const WATCH: Duration = Duration::from_secs(10);

fn length() -> Duration {
    let seconds = env::var("PEEKA_STRESS_SECONDS").map_or(600, |text| text.parse().unwrap());
    Duration::from_secs(seconds)
}

#[test]
#[ignore = "for make stress"]
fn memory_stays_flat_and_every_switch_is_accounted_for() {
    let _live = live();
    let directory = scratch();
    let recording = directory.path().join("peeka.data");
    let (mut ring, mut churn) = (ring(200), pattern("churn"));
    let before = Snapshot::at_rest(ring.pid());

    let both = format!("--children --pid {},{}", ring.pid(), churn.pid());
    let commands = [
        format!("sched lat --json -d 1000h {both}"),
        format!("sched lat --json --interval 1s {both}"),
        format!("sched timehist --json --summary --pid {}", ring.pid()),
        format!("sched timehist -o /dev/null {both}"),
        format!("sched record -g -o {} {both}", recording.display()),
        format!("sched timehist --min-delay 1s -o /dev/null {both}"),
        format!(
            "sched record -g --last 2s --trigger-delay 1h -o {}.last {both}",
            recording.display()
        ),
        // It has a row for each thread that has exited.
        format!("offcpu -d 1000h --pid {}", ring.pid()),
        format!("top --wall --json -o /dev/null {both}"),
        format!("serve --listen 127.0.0.1:0 {both}"),
        format!("why -d 1000h --children --pid {}", churn.pid()),
        format!("why -d 1000h {both}"),
    ];
    let tracers = commands.each_ref().map(|command| peeka(command).start());
    let mut load = |time: Duration| {
        let start = Instant::now();
        let mut readings = Vec::new();
        while start.elapsed() < time {
            pass_token(&mut ring, 2_000);
            churn.send("\n");
            sleep(Duration::from_millis(100));
            if start.elapsed() + WATCH >= time {
                readings.push(tracers.each_ref().map(|tracer| allocated_mib(tracer.pid())));
            }
        }
        let mean = |tracer: usize| {
            readings.iter().map(|reading| reading[tracer]).sum::<f64>() / readings.len() as f64
        };
        (0..tracers.len()).map(mean).collect::<Vec<_>>()
    };
    let mut warm = load(WARM_UP);
    *warm.last_mut().unwrap() = *load(SLOW_WARM_UP - WARM_UP).last().unwrap();
    let last = load(length().saturating_sub(SLOW_WARM_UP).max(WATCH));
    let kernel = Snapshot::at_rest(ring.pid()).since(&before).switches();
    let [lat, intervals, summary, others @ ..] = tracers.map(Process::stop);

    let sizes = commands.iter().zip(warm).zip(last);
    for ((command, warm), last) in sizes.clone() {
        println!("{warm:6.1} MiB, then {last:6.1}: {command}");
    }
    for ((command, warm), last) in sizes {
        assert_between(&format!("MiB allocated by {command}"), last, 0, warm + SLACK_MIB);
    }
    let _ = others.map(Outcome::success);
    let recorded = peeka("sched lat -i").arg(recording).json();
    for reports in [vec![lat.json()], intervals.json_lines(), vec![recorded]] {
        let rows = reports.iter().flat_map(tasks).filter(|task| task["comm"] == "ring");
        let missed = reports.iter().map(|report| missed(&report["capture"])).sum();
        assert_accounted(rows.map(|task| count(task, "switches")).sum(), missed, kernel);
    }
    let threads = summary.stdout.lines().rev().skip(1);
    let slices = threads.map(|line| count(&serde_json::from_str(line).unwrap(), "slices")).sum();
    assert_accounted(slices, missed(&last_record(summary)), kernel);
}

fn missed(capture: &serde_json::Value) -> u64 {
    count(capture, "lost_events") + count(capture, "unknown_slices")
}

#[track_caller]
fn assert_accounted(reported: u64, missed: u64, kernel: u64) {
    println!("{reported} of {kernel} switches, with {missed} lost or unknown");
    assert_between("switches", reported, kernel.saturating_sub(missed), kernel);
}
