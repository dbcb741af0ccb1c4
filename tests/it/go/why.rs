use serde_json::Value;

use super::{has_frame, is_goroutine, start};
use crate::support::{Process, assert_mentions, live, peeka, scratch};

fn diagnose(workload: &Process) -> Value {
    peeka("why -d 1.5").pid(workload.pid()).json()
}

/// The first finding of a kind that has a victim in this function.
#[track_caller]
fn finding<'a>(report: &'a Value, kind: &str, function: &str) -> &'a Value {
    let is_victim = |victim: &Value| is_goroutine(victim) && has_frame(victim, function);
    let is_it = |finding: &&Value| {
        finding["kind"] == kind && finding["victims"].as_array().unwrap().iter().any(is_victim)
    };
    let found = report["findings"].as_array().unwrap().iter().find(is_it);
    found.unwrap_or_else(|| panic!("no {kind} in {function}: {:#}", report["findings"]))
}

#[track_caller]
fn assert_is(task: &Value, state: &str, function: &str) {
    assert!(is_goroutine(task) && task["state"] == state && has_frame(task, function), "{task:#}");
}

#[test]
fn a_recording_names_the_holder_and_the_taker_among_many_idle_goroutines() {
    let _live = live();
    let workload = start("convoy 20 10000");
    let directory = scratch();
    let file = directory.path().join("convoy.peeka");
    peeka("sched record -g -d 4 -o").arg(&file).pid(workload.pid()).run().success();
    drop(workload);
    let report = peeka("why -i").arg(&file).json();
    assert_is(&finding(&report, "lock", "main.balance")["culprits"][0], "sleep", "main.flush");
    assert_is(&finding(&report, "pool", "main.enqueue")["culprits"][0], "sleep", "main.ship");

    let working = peeka("offcpu --working --top 100 -i").arg(&file).text();
    assert_mentions(&working, &["main.balance", "main.flush"]);
    assert!(!working.contains("main.awaitJob"), "{working}");
}

#[test]
fn a_holder_that_computes() {
    let _live = live();
    let report = diagnose(&start("compute 20"));
    assert_is(&finding(&report, "lock", "main.balance")["holders"][0], "running", "main.reindex");
}

#[test]
fn a_channel_of_slots() {
    let _live = live();
    let report = diagnose(&start("slots 20"));
    assert_is(&finding(&report, "pool", "main.withSlot")["holders"][0], "sleep", "main.resize");
}

#[test]
fn a_slow_upstream() {
    let _live = live();
    let workload = start("peer 20");
    let report = diagnose(&workload);
    assert_eq!(finding(&report, "peer", "main.fetch")["peer"]["name"], workload.stdout().trim());
}

#[test]
fn workers_that_assist_the_collector() {
    let _live = live();
    let report = diagnose(&start("garbage 20"));
    assert!(finding(&report, "gc", "main.decode")["pauses"]["count"].as_u64() > Some(0));
}

#[test]
fn a_healthy_server_with_many_idle_goroutines_has_only_its_account() {
    let _live = live();
    let report = diagnose(&start("healthy 20 10000"));
    // A busy machine may hold threads up.
    let is_of_goroutines = |finding: &Value| is_goroutine(&finding["victims"][0]);
    assert!(!report["findings"].as_array().unwrap().iter().any(is_of_goroutines), "{report:#}");
    let groups = report["groups"].as_array().unwrap();
    let group = |name: &str| groups.iter().find(|group| group["name"] == name).unwrap();
    assert_eq!(group("main.awaitJob")["working_ns"], 0);
    let server = group("net/http.(*conn).serve");
    assert!(server["working_ns"].as_u64() > Some(0), "{server:#}");
    assert!(server["idle_ns"].as_u64() > server["working_ns"].as_u64(), "{server:#}");
}
