//! `peeka top`, against what workloads know of themselves.

use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::Value;

use super::{function, pprof_top, record, rows};
use crate::support::*;

/// The last snapshot of a held workload's whole life.
fn top_of(mut workload: Process, flags: &str) -> (Value, Outcome) {
    let tracer = peeka("top").args(flags.split_whitespace()).pid(workload.pid()).start();
    workload.release();
    let outcome = workload.wait().success();
    (tracer.wait().json_lines().pop().unwrap(), outcome)
}

#[test]
fn planted_shares_come_out_within_three_points() {
    let _live = live();
    let (snapshot, outcome) = top_of(planted_held("cpusplit", 1.5), "-i 0.0005");
    // The planted shares are of work. Those of time stray from them by over 4 points on some CPUs.
    let timed = outcome.truth().facts;
    for name in ["main", "split_A", "split_B", "split_C", "split_D"] {
        assert_within(name, &function(&snapshot, name)["own_pct"], &timed["self_pct"][name], 3);
        assert_within(name, &function(&snapshot, name)["total_pct"], &timed["cum_pct"][name], 3);
    }
    let first = &rows(&snapshot, "functions")[0];
    let source = std::fs::read_to_string(first["filename"].as_str().unwrap()).unwrap();
    let definition = source.lines().nth(first["line"].as_u64().unwrap() as usize - 1).unwrap();
    assert!(definition.contains("void split_D("), "{definition}");
    assert_close(
        "own_time",
        &first["own_time"],
        first["own_count"].as_f64().unwrap() * 0.0005,
        1e-9,
    );
}

#[test]
fn go_agrees_with_its_own_profile() {
    let _live = live();
    require_tool("go");
    let directory = scratch();
    let file = directory.path().join("cpu.pprof");
    let mut workload = start_held(Command::new(build("split.go")).arg(&file));
    // Go's monitor thread, which its profile leaves out, wakes every 10 ms: keep out of its step.
    let tracer = peeka("top -i 1.3ms").pid(workload.pid()).start();
    workload.release();
    // Go does not profile the writing of its profile.
    workload.wait_for_line("done");
    let snapshot = tracer.stop().json_lines().pop().unwrap();
    workload.wait().success();
    let own = pprof_top(&file);
    let all: f64 = own.values().map(|times| times[0]).sum();
    for name in ["main.parse", "main.mix", "main.render", "main.handle"] {
        let [flat, cum] = own[name].map(|time| 100.0 * time / all);
        assert_within(name, &function(&snapshot, name)["own_pct"], flat, 3);
        assert_within(name, &function(&snapshot, name)["total_pct"], cum, 3);
    }
}

/// The default needs no hardware counter, which virtual machines often lack.
#[test]
fn a_pipe_gets_cumulative_snapshots_by_the_cpu_clock_and_a_last_one_on_sigint() {
    let _live = live();
    let workload = planted("cpusplit", 30.0);
    let mut tracer = peeka("top --sort total").pid(workload.pid()).start();
    tracer.wait_until("two snapshots", |tracer| tracer.stdout().matches('\n').count() >= 2);
    let seen = tracer.stdout().lines().count();
    tracer.signal(Signal::SIGINT);
    let snapshots = tracer.wait().json_lines();

    assert!(snapshots.len() > seen);
    for snapshot in &snapshots {
        assert!(snapshot["type"] == "top_snapshot" && snapshot["sample_interval"] == 0.01);
        assert_eq!(snapshot["top_id"], snapshots[0]["top_id"]);
        assert!(
            rows(snapshot, "functions")
                .iter()
                .rev()
                .is_sorted_by_key(|f| f["total_count"].as_u64())
        );
    }
    let samples: Vec<_> = snapshots.iter().map(|s| s["total_samples"].as_u64().unwrap()).collect();
    assert!(samples[0] > 0 && samples[1] > samples[0] && samples.is_sorted(), "{samples:?}");
}

#[test]
fn an_event_that_this_machine_lacks_is_named_as_that() {
    let _live = live();
    let events = peeka("events").json();
    let lacking = rows(&events, "events").iter().find(|event| event["status"] == "not supported");
    // No processor has all of the cache events.
    let name = lacking.unwrap()["name"].as_str().unwrap();
    let error = peeka(&format!("top -e {name} --period 1000 -- true")).run().error(1);
    assert!(error.contains(&format!("{name} is not supported on this machine")), "{error}");

    let count = &peeka(&format!("stat -e {name},cs -- true")).json()["counts"][0];
    assert!(count["status"] == "not supported" && count["count"].is_null(), "{count}");
}

#[test]
fn an_event_is_sampled_once_in_each_period() {
    let _live = live();
    let (snapshot, outcome) = top_of(planted_held("sleeper", 0.3), "-e cs --period 1");
    let sleeper = outcome.truth();
    let sleeper = sleeper.thread("pl-sleeper");
    let switches = &function(&snapshot, "sleep_ten_ms")["total_count"];
    assert_between("switches", switches, sleeper.sleep.n, sleeper.voluntary + sleeper.involuntary);
    assert!(snapshot["event"] == "context-switches" && snapshot["sample_interval"].is_null());

    let script = ["--", "sh", "-c", "for i in $(seq 40); do /bin/true; done"];
    let faults = peeka("stat -e faults").args(script).json()["counts"][0]["count"].as_u64();
    let snapshot = peeka("top -e faults --period 10").args(script).json_lines().pop().unwrap();
    assert_close("samples", &snapshot["total_samples"], faults.unwrap() / 10, 0.15);
}

#[test]
fn wall_time_has_a_deadlock_while_it_lasts_and_an_idle_target_has_too_few_samples() {
    let _live = live();
    let workload = planted("deadlock", 30.0);
    let snapshots = peeka("top --wall --cycles 2").pid(workload.pid()).json_lines();
    assert_eq!(snapshots.len(), 2);
    for snapshot in &snapshots {
        let [start, end] =
            ["start_ns", "end_ns"].map(|key| snapshot["capture"][key].as_f64().unwrap());
        let waited = &function(snapshot, "transfer_left_to_right")["total_off_cpu_time"];
        assert_close("time in the deadlock", waited, (end - start) / 1e9, 0.05);
        assert_eq!(snapshot["too_few_samples"], true);
    }
}

#[test]
fn a_recording_has_the_samples() {
    let _live = live();
    let directory = scratch();
    let file = record(planted_held("cpusplit", 0.5), directory.path());
    let top = |flags: &str| peeka(flags).arg("--input").arg(&file);
    let snapshot = top("top").json();
    assert!(function(&snapshot, "split_A")["total_pct"].as_f64() > Some(50.0), "{snapshot}");

    let folded = top("top --format folded").text();
    let weights =
        folded.lines().map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap());
    assert_eq!(snapshot["total_samples"], weights.sum::<u64>());
    let table = top("top --format table").text();
    assert!(table.contains("% of one CPU") && table.contains("Too few samples"), "{table}");
    assert!(top("top --wall --format svg").text().contains("Where threads run and wait"));
}

#[test]
fn peekas_own_threads_are_left_out_unless_asked_for() {
    let _live = live();
    let samples = |flag: &str| {
        let on_itself = ["sh", "-c", r#"exec "$@" --pid $$"#, "sh"];
        peeka(&format!("top -i 200us -d 0.3 {flag}")).under(on_itself).json()["total_samples"]
            .as_u64()
    };
    assert_eq!(samples(""), Some(0));
    assert!(samples("--no-filter-peeka") > Some(0));
}

#[test]
fn threads_that_exited_long_ago_are_merged_by_name() {
    let _live = live();
    // The first checkpoint comes after 10 s, and must find all of them gone.
    let script = "import threading, time
for _ in range(4500):
    thread = threading.Thread(target=time.sleep, args=[0.00001])
    thread.start()
    thread.join()
time.sleep(10)";
    let folded = peeka("top --wall --format folded -- python3 -c").arg(script).text();
    assert!(folded.lines().any(|line| line.contains(" (exited);")), "{folded}");
}
