//! The verdict on each planted fault.

use super::*;

/// Every thread's time must add up to the window, whatever the verdict.
fn why(scenario: &str) -> (Value, Truth) {
    let (report, truth) = mid_run("why -d 1", scenario);
    let window = window_of(&report);
    for thread in items(&report["threads"]) {
        let parts = ["running", "runnable", "throttled", "blocked", "unknown"];
        let total: u64 =
            parts.iter().map(|part| thread[format!("{part}_ns")].as_u64().unwrap()).sum();
        assert_eq!(total, window, "{thread}");
    }
    (report, truth)
}

fn window_of(report: &Value) -> u64 {
    report["capture"]["end_ns"].as_u64().unwrap() - report["capture"]["start_ns"].as_u64().unwrap()
}

#[track_caller]
fn assert_culprit(finding: &Value, truth: &Truth, function: &str) {
    let culprit = &finding["culprits"][0];
    assert_eq!(
        culprit["tid"],
        truth.thread(truth.facts["culprit"].as_str().unwrap()).tid,
        "{finding:#}"
    );
    assert_in(culprit, function);
}

#[test]
fn convoy() {
    let _live = live();
    let (report, truth) = why("convoy");
    let finding = first(&report, "lock");
    assert_eq!(finding["lock"], "g_account_lock");
    assert_culprit(finding, &truth, "slow_flush_under_lock");
    assert_eq!(comms(&finding["culprits"]), ["pl-holder"]);
    assert_between("the holder's share", &finding["culprits"][0]["share"], 0.9, 1);
    assert_eq!(comms(&finding["victims"]), ["pl-victim-0", "pl-victim-1", "pl-victim-2"]);
    items(&finding["victims"]).iter().for_each(|victim| assert_in(victim, "read_balance"));
    for decoy in ["g_decoy_lock", "g_pool_cond", "g_pool_lock"] {
        assert!(!report["findings"].to_string().contains(decoy), "{report:#}");
    }
}

#[test]
fn noisy() {
    let _live = live();
    let (report, truth) = why("noisy");
    let finding = first(&report, "cpu");
    assert_culprit(finding, &truth, "hog_spin");
    assert_eq!(comms(&finding["victims"]), ["pl-periodic"]);
    assert_in(&finding["victims"][0], "periodic_tick");
    assert_eq!(finding["cpu"], truth.facts["cpu"]);
    assert_eq!(
        [&finding["culprits"][0]["priority"], &finding["culprits"][0]["allowed_cpus"]],
        [115, 1]
    );
}

#[test]
fn chain() {
    let _live = live();
    let (report, truth) = why("chain");
    let finding = first(&report, "chain");
    assert_culprit(finding, &truth, "c_slow_refresh");
    assert_in(named(&finding["victims"], "pl-A-client"), "a_wait_for_reply");
    let links = items(&finding["chain"])
        .iter()
        .map(|link| format!("{} {} {}", link["call"], link["lock"], link["comm"]));
    assert_eq!(
        links.collect::<Vec<_>>(),
        [r#""read" null "pl-B-server""#, r#""futex" "g_cache_lock" "pl-C-refresh""#]
    );
}

#[test]
fn deadlock_older_than_the_capture() {
    let _live = live();
    let (report, _) = why("deadlock");
    let finding = first(&report, "deadlock");
    assert_eq!(comms(&finding["culprits"]), ["pl-dead-LR", "pl-dead-RL"]);
    assert_in(named(&finding["culprits"], "pl-dead-LR"), "transfer_left_to_right");
    assert_in(named(&finding["culprits"], "pl-dead-RL"), "transfer_right_to_left");
    assert_in(named(&finding["victims"], "pl-bystander"), "bystander_needs_left");
    assert_eq!(items(&report["findings"]).len(), 1, "{report:#}");
}

#[test]
fn deadlock_that_ends_with_its_process() {
    let _live = live();
    let outcome = peeka("locks --json -o /dev/stderr --")
        .arg(build("planted"))
        .args(["deadlock", "0.3"])
        .run()
        .success();
    let report: Value = serde_json::from_str(outcome.stderr.lines().last().unwrap()).unwrap();
    assert_eq!(
        comms(&report["deadlocks"][0]["threads"]),
        ["pl-dead-LR", "pl-dead-RL"],
        "{report:#}"
    );
    assert_eq!(report["deadlocks"][0]["locks"], serde_json::json!(["g_lock_right", "g_lock_left"]));
}

#[test]
fn inversion() {
    let _live = live();
    let (report, truth) = why("inversion");
    let finding = first(&report, "inversion");
    assert_eq!(finding["lock"], "g_config_lock");
    assert_culprit(finding, &truth, "hog_spin");
    assert_eq!([comms(&finding["victims"]), comms(&finding["holders"])], [["pl-high"], ["pl-low"]]);
}

#[test]
fn fsync_and_not_vfork() {
    let _live = live();
    let (report, _) = why("fsync");
    let finding = first(&report, "disk");
    assert_eq!(comms(&finding["victims"]), ["pl-journal"]);
    assert_in(&finding["victims"][0], "journal_commit");
}

#[test]
fn quota_and_no_neighbour() {
    let _live = live();
    let (report, truth) = undisturbed(|| {
        let mut workload = planted_held("throttle", 1.5);
        let why = peeka("why --json -d 20").pid(workload.pid()).start();
        workload.release();
        let truth = workload.wait().truth();
        (why.stop().json(), truth)
    });
    let finding = first(&report, "quota");
    assert_close("the time throttled", &finding["cost_ns"], &truth.facts["throttled_ns"], 0.1);
    assert_eq!(
        [&finding["quota"]["quota_ns"], &finding["quota"]["period_ns"]],
        [20_000_000, 100_000_000]
    );
    assert!(
        truth.facts["cgroup"]
            .as_str()
            .unwrap()
            .ends_with(finding["quota"]["cgroup"].as_str().unwrap())
    );
    assert_in(&finding["victims"][0], "quota_limited_work");
    assert!(
        items(&report["findings"]).iter().all(|finding| items(&finding["culprits"]).is_empty()),
        "{report:#}"
    );
}

#[test]
fn a_sleeper_has_no_finding_and_an_uncontended_lock_is_only_busy() {
    let _live = live();
    let (report, _) = why("sleeper");
    assert_eq!(items(&report["findings"]).len(), 0, "{report:#}");
    let (report, _) = why("uncontended");
    assert!(
        items(&report["findings"]).iter().all(|finding| finding["kind"] == "busy"),
        "{report:#}"
    );
}

#[test]
fn hotlock_has_no_culprit() {
    let _live = live();
    let (report, _) = why("hotlock");
    let finding = first(&report, "lock");
    assert_eq!(finding["lock"], "g_counter_lock");
    assert_eq!(
        (items(&finding["victims"]).len(), items(&finding["culprits"]).len()),
        (4, 0),
        "{finding:#}"
    );
    assert_eq!(finding["undecided"], false, "{finding:#}");
    assert_eq!(finding["estimated"], false, "{finding:#}");
}

#[test]
fn a_recording_gives_the_verdict_in_words_without_privileges() {
    let _live = live();
    let (_directory, file, truth) = recording_of("convoy");
    let text = peeka("why -i -").by_nobody(&[]).run_with_stdin(std::fs::read(file).unwrap()).text();
    let lines: Vec<_> = text.lines().collect();
    assert!(lines[0].starts_with("LOCK g_account_lock (mutex): 3 threads blocked "), "{text}");
    assert!(
        lines[1].contains("pl-victim-{0,1,2}: pthread_mutex_lock < read_balance < handle_request"),
        "{text}"
    );
    assert!(lines[2].contains(&format!("pl-holder [{}]", truth.thread("pl-holder").tid)), "{text}");
    assert!(text.contains("< slow_flush_under_lock"), "{text}");
    assert!(text.contains("Idle, not ranked: pl-pool-* (6) on condvar g_pool_cond"), "{text}");
    assert!(lines.len() <= 30, "{text}");
}

#[test]
fn asking_about_one_thread_changes_no_verdict() {
    let _live = live();
    for (scenario, thread, kind, culprits) in
        [("deadlock", "pl-dead-LR", "deadlock", 2), ("hotlock", "pl-hot-0", "lock", 0)]
    {
        let (_directory, file, truth) = recording_of(scenario);
        let report = peeka(&format!("why --tid {} -i", truth.thread(thread).tid)).arg(file).json();
        assert_eq!(items(&first(&report, kind)["culprits"]).len(), culprits, "{report:#}");
        assert_eq!(comms(&report["threads"]), [thread]);
    }
}
