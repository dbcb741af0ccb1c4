//! What `watch` sheds when it is over a budget.

use std::thread::sleep;
use std::time::Duration;

use super::*;
use crate::serve::Server;

#[test]
fn it_rests_past_its_cpu_budget_and_then_finds_what_has_lasted() {
    let _live = live();
    let (directory, mut service, mut ring) = (scratch(), service(100), ring(2));
    let watch = watch(directory.path()).args(["--max-cpu", "3%", "--threshold", "1s"]);
    let mut server = Server::start(watch.pid(service.pid()).pid(ring.pid()));
    while !server.process.stderr().contains("over --max-cpu 3%") {
        pass_token(&mut ring, 20_000);
    }

    // The totals go on during a rest.
    let switches = || server.scrape().values("peeka_switches_total", "").iter().sum::<f64>();
    let before = switches();
    pass_token(&mut ring, 50_000);
    assert_between("switches in a rest", switches() - before, 50_000, 150_000);
    assert_eq!(server.scrape().value("peeka_lost_events_total", ""), 0.0);

    service.send("deadlock 0\n");
    let is_deadlock = |incident: &Value| incident["findings"][0]["kind"] == "deadlock";
    server.process.wait_until("a deadlock", |watch| incidents(watch).iter().any(is_deadlock));
    let incident = incidents(&server.process).into_iter().find(is_deadlock).unwrap();
    assert_verdict(&incident, "deadlock", &["g_audit_lock", "audit_ledger"]);
    assert_verdict(&replay(&incident), "deadlock", &["g_audit_lock"]);
    assert_between("blind seconds", server.scrape().value("peeka_blind_seconds_total", ""), 1, 100);
}

/// The guests run this, as the branches for a pause must pass every kernel's verifier.
#[test]
fn a_pause_can_be_loaded_and_the_last_window_is_reported() {
    let _live = live();
    let (directory, workload) = (scratch(), planted("deadlock", 60.0));
    let incidents = watch(directory.path()).args(["-d", "0.5"]).pid(workload.pid()).json_lines();
    assert_verdict(&incidents[0], "deadlock", &[]);
}

#[test]
fn it_sheds_stacks_and_then_events_past_its_memory_and_keeps_its_metrics() {
    let _live = live();
    let (directory, service, short_lived) = (scratch(), service(60), service(60));
    let watch = watch(directory.path()).args(["--max-memory", "1M"]).pid(service.pid());
    let mut server = Server::start(watch.pid(short_lived.pid()));
    // A new start does without a process that has gone.
    drop(short_lived);
    let says = ["incidents have no stacks", "no incident is noticed"];
    server
        .process
        .wait_until("two restarts", |watch| watch.stderr().matches("watching again").count() == 2);
    assert_mentions(&server.process.stderr(), &says);

    let before = server.scrape();
    sleep(Duration::from_millis(300));
    let after = server.scrape();
    for metric in ["peeka_run_seconds_total", "peeka_blind_seconds_total"] {
        assert!(after.value(metric, "") > before.value(metric, ""), "{metric} stands still");
    }
    server.process.stop().success();
}
