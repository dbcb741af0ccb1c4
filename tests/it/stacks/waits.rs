//! Waits get the right stacks, and the right weights.

use std::collections::HashSet;
use std::process::Command;

use super::{MS, Report};
use crate::support::*;

#[test]
fn a_convoy_shows_its_victims_and_its_holder() {
    let _live = live();
    let workload = planted("convoy", 30.0);
    let report = Report::of(peeka("offcpu -d 1.5").pid(workload.pid()));
    let truth = workload.stop().truth();
    report.assert_whole();

    let window =
        report.capture["end_ns"].as_f64().unwrap() - report.capture["start_ns"].as_f64().unwrap();
    let victims = truth.threads.iter().filter(|thread| thread.role == "victim");
    let waiting: f64 = victims.map(|t| t.wait.total_ns as f64 / t.wall_ns as f64).sum();
    let calls = "pthread_mutex_lock < read_balance < handle_request";
    assert_close(calls, report.time_in(calls), waiting * window, 0.1);
    let holder = truth.thread("pl-holder");
    let holding = holder.hold.total_ns as f64 / holder.wall_ns as f64;
    let calls = "slow_flush_under_lock < commit_batch";
    assert_close(calls, report.time_in(calls), holding * window, 0.1);
}

#[test]
fn threads_that_hung_before_the_capture_have_stacks() {
    let _live = live();
    let workload = planted("deadlock", 30.0);
    Snapshot::at_rest(workload.pid());
    let report = Report::of(peeka("offcpu -d 0.5").pid(workload.pid()));
    let window =
        report.capture["end_ns"].as_u64().unwrap() - report.capture["start_ns"].as_u64().unwrap();
    for function in ["transfer_left_to_right", "transfer_right_to_left"] {
        let [row] = report.rows(function)[..] else { panic!("{function} has several stacks") };
        assert!(row.whole && row.still_blocked && row.has("do_futex"), "{row:?}");
        assert_eq!(row.total_ns, window);
    }
}

#[test]
fn stacks_hold_nothing_of_the_tracer() {
    let _live = live();
    let report = Report::of_command([build("frames.c"), "spawn".into()]);
    report.rows("do_wait");
    let frames = report.stacks.iter().flat_map(|row| &row.stack);
    let is_ours = |name: &&String| name.contains("bpf_") || name.contains("finish_task_switch");
    assert_eq!(frames.filter(is_ours).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn thousands_of_distinct_paths_keep_their_time() {
    let _live = live();
    let report = Report::of_command([build("frames.c"), "paths".into()]);
    report.assert_whole();
    report.assert_waits("left < some_paths", 4096 * 3 * MS / 2);
    // The first burst of the budget takes every wait, and the rest are sampled.
    let paths: HashSet<_> = report.rows("some_paths").into_iter().map(|row| &row.stack).collect();
    assert_between("distinct paths", paths.len(), 2000, 4200);
    assert_eq!(report.stacks.iter().map(|row| row.total_ns).sum::<u64>(), report.total_ns);
}

#[test]
fn a_storm_of_switches_is_sampled_without_loss() {
    let _live = live();
    let mut ring = start_workload(Command::new(build("ring.c")).args(["200", "sem"]));
    ring.send("100000000\n");
    let report = Report::of(peeka("offcpu -d 1").pid(ring.pid()));
    assert_eq!(report.capture["lost_events"], 0);
    report.assert_whole();
}

#[test]
fn thresholds_are_in_the_units_that_they_name() {
    let _live = live();
    let offcpu = peeka("offcpu --min-block 10ms --max-block 100ms --state blocked --");
    let report = Report::of(offcpu.args([build("frames.c"), "lengths".into()]));
    let [row] = report.rows("sleeps")[..] else { panic!("{}", report.listing(|_| true)) };
    assert!(row.has("middling_sleeps"), "{row:?}");
    assert_eq!(row.waits, Some(10));
    assert_between("the time", row.total_ns, 200 * MS, 240 * MS);
}

#[test]
fn one_stall_and_as_long_in_tiny_sleeps_come_out_equally_wide() {
    let _live = live();
    let report = Report::of_command([build("frames.c"), "tiny".into()]);
    assert_close("the stall", report.time_in("stall"), 500 * MS, 0.1);
    assert_close("the tiny sleeps", report.time_in("tiny_sleeps"), 500 * MS, 0.1);
}

/// Holds the share of `whole` that `part` takes to the one that the scenario prints.
fn assert_share(scenario: &str, part: &str, whole: &str) {
    let outcome = peeka("offcpu --json --").args([build("frames.c"), scenario.into()]).run();
    let truth: f64 = outcome.stderr.lines().next().unwrap().parse().unwrap();
    let report = Report::new(outcome.json());
    report.assert_whole();
    let share = report.time_in(part) as f64 / report.time_in(whole) as f64;
    assert_within(&format!("the share of {part}"), share, truth, 0.04);
}

#[test]
fn waits_beyond_the_budget_keep_their_proportions() {
    let _live = live();
    assert_share("crowd", "brief_sleep", "two_sleeps");
}

#[test]
fn waits_in_step_with_the_quantum_keep_their_proportions() {
    let _live = live();
    assert_share("metronome", "first_beat", "metronome");
}
