//! peeka and perf watch the same run, and tests/reference.py judges perf's events.

use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::*;

/// The two tracers read the clock one after the other, and an interrupt may come between.
const SKEW_NS: u64 = 50_000;

fn agree(ours: &Value, theirs: &Value) -> bool {
    let near = |key: &str| match (ours[key].as_u64(), theirs[key].as_u64()) {
        (Some(a), Some(b)) => a.abs_diff(b) <= SKEW_NS,
        (a, b) => a == b,
    };
    let runnable = |row: &Value| row["state"].as_str().unwrap().starts_with('R');
    ["time_ns", "wait_ns", "delay_ns", "run_ns"].into_iter().all(near)
        && ours["cpu"] == theirs["cpu"]
        && runnable(ours) == runnable(theirs)
}

#[test]
fn timehist_rows_agree_with_the_reference_on_perfs_events() {
    let _live = live();
    require_tool("perf");
    require_tool("python3");
    let directory = scratch();
    let mut workloads = [planted_held("noisy", 0.7), planted_held("convoy", 0.7)];
    let record =
        "sched record -k mono -e sched:sched_wakeup --delay 1 --no-buildid --no-buildid-cache";
    let mut perf =
        Process::spawn(Command::new("perf").args(record.split(' ')).current_dir(&directory));
    perf.wait_for_line("Events enabled");
    let pids = format!("{},{}", workloads[0].pid(), workloads[1].pid());
    let tracer = peeka("sched timehist --json --pid").arg(pids).start();

    workloads.iter_mut().for_each(Process::release);
    let truths = workloads.map(|workload| workload.wait().truth());
    let ours = tracer.stop().json_lines();
    perf.signal(Signal::SIGINT);
    perf.wait();

    let reference = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/reference.py");
    let judge = ["-c", "perf script --ns -i perf.data | python3 \"$0\" --rows", reference];
    let judged = run(Command::new("sh").args(judge).current_dir(&directory)).json();
    let theirs = judged["rows"].as_array().unwrap();

    let (mut compared, mut differing) = (0, Vec::new());
    for thread in truths.iter().flat_map(|truth| &truth.threads) {
        let [ours, theirs] = [&ours, theirs]
            .map(|rows| rows.iter().filter(|row| row["tid"] == thread.tid).collect::<Vec<_>>());
        assert_eq!(ours.len(), theirs.len(), "rows of {}", thread.name);
        compared += ours.len();
        differing.extend(ours.into_iter().zip(theirs).filter(|(a, b)| !agree(a, b)));
    }
    assert!(compared > 300, "only {compared} rows");
    assert!(differing.len() * 50 <= compared, "of {compared} rows these differ: {differing:#?}");
}
