//! `peeka stat` and `peeka events`.

use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::Value;

use super::rows;
use crate::support::*;

const EVENTS: &str = "task-clock,context-switches,cpu-migrations,page-faults";

/// From the output of `perf stat -x,`, with nanoseconds for its milliseconds.
fn perf_count(output: &str, event: &str) -> f64 {
    let mut lines = output.lines().map(|line| line.split(',').collect::<Vec<_>>());
    let fields = lines.find(|fields| fields.get(2) == Some(&event)).expect(output);
    fields[0].parse::<f64>().unwrap() * if fields[1] == "msec" { 1e6 } else { 1.0 }
}

fn count<'a>(report: &'a Value, event: &str) -> &'a Value {
    &rows(report, "counts").iter().find(|row| row["event"] == event).unwrap()["count"]
}

#[test]
fn a_running_process_has_the_counts_that_perf_sees() {
    let _live = live();
    require_tool("perf");
    let mut workload = planted_held("convoy", 0.5);
    let (pid, mut perf) = (workload.pid(), Command::new("perf"));
    Snapshot::at_rest(pid);
    // With a delay, perf says when it has begun.
    perf.args(["stat", "-x,", "--delay", "1", "-e", EVENTS, "-p", &pid.to_string()]);
    let mut perf = Process::spawn(perf.env("LC_ALL", "C"));
    perf.wait_for_line("Events enabled");
    let stat = peeka("stat --json -e").arg(EVENTS).pid(pid).start();
    workload.release();
    workload.wait().success();
    perf.signal(Signal::SIGINT);
    let (report, perf) = (stat.wait().json(), perf.wait().stderr);

    assert!(perf_count(&perf, "context-switches") > 100.0, "{perf}");
    for event in EVENTS.split(',') {
        let tolerance = if event == "task-clock" { 0.02 } else { 0.0 };
        assert_close(event, count(&report, event), perf_count(&perf, event), tolerance);
    }
}

#[test]
fn a_command_is_counted_with_its_descendants_and_keeps_its_status() {
    let _live = live();
    require_tool("perf");
    let script = ["sh", "-c", "for i in 1 2 3 4 5 6 7 8; do sleep 0.01; done; exit 3"];
    let stat = peeka("stat --json -e faults --").args(script).run().exits_with(3);
    let perf = run(Command::new("perf").args(["stat", "-x,", "-e", "page-faults"]).args(script));
    let report = serde_json::from_str(&stat.stdout).unwrap();
    let expected = perf_count(&perf.stderr, "page-faults");
    assert_close("page faults", count(&report, "page-faults"), expected, 0.1);
}

#[test]
fn each_thread_has_its_own_count() {
    let _live = live();
    let workload = planted("convoy", 30.0);
    let report = peeka("stat -e cs --per-thread -d 0.3").pid(workload.pid()).json();
    let threads = rows(&report, "threads");
    let switches = |comm| threads.iter().find(|row| row["comm"] == comm).unwrap()["count"].as_u64();
    assert!(switches("pl-decoy") > switches("pl-holder") && switches("pl-holder") > Some(5));
    assert!(switches("pl-pool-5") < Some(2), "{report}");
    let sum: u64 = threads.iter().map(|row| row["count"].as_u64().unwrap()).sum();
    assert_eq!(count(&report, "context-switches"), sum);
}

#[test]
fn the_clock_of_one_cpu_runs_for_the_whole_duration() {
    let _live = live();
    let report = peeka("stat -C 0 -e cpu-clock -d 0.2").json();
    let [start, end] = ["start_ns", "end_ns"].map(|key| report["capture"][key].as_u64().unwrap());
    assert_close("cpu-clock", count(&report, "cpu-clock"), end - start, 0.2);
}

#[test]
fn events_are_listed_described_and_checked() {
    let _live = live();
    assert!(peeka("events").text().contains("  page-faults "));
    let details = peeka("events cs").text();
    assert!(
        details.starts_with("context-switches: ") && details.contains("available"),
        "{details}"
    );
    assert!(peeka("stat -e nonsense").run().error(2).contains("`peeka events` lists them"));
}
