//! The GIL, `threading.Lock` and the collector, in `locks` and `why`.

use std::process::Command;

use serde_json::Value;

use crate::support::*;

/// Traces a scenario of planted.py from its first thread to its end.
fn trace(command: &str, python: &Python, scenario: &str, seconds: f64) -> (Value, Truth) {
    undisturbed(|| {
        let mut workload = start_held(&mut python.running("planted.py", scenario, seconds));
        let tracer = peeka(command).args(["--json", "-d", "60"]).pid(workload.pid()).start();
        workload.release();
        let truth = workload.wait().truth();
        (tracer.stop().json(), truth)
    })
}

#[track_caller]
fn first_finding<'a>(report: &'a Value, kind: &str, python: &Python) -> &'a Value {
    let finding = &report["findings"][0];
    assert_eq!(finding["kind"], kind, "on {}: {report:#}", python.name);
    finding
}

/// The party with this name, which must be in this function.
#[track_caller]
fn party<'a>(parties: &'a Value, name: &str, function: &str) -> &'a Value {
    let found = parties.as_array().unwrap().iter().find(|party| party["comm"] == name);
    let party = found.unwrap_or_else(|| panic!("no {name} in {parties:#}"));
    let stack = party["stack"].as_array().unwrap_or_else(|| panic!("no stack in {party:#}"));
    assert!(stack.contains(&function.into()), "{party:#}");
    assert!(!stack.contains(&"_PyEval_EvalFrameDefault".into()), "{party:#}");
    party
}

fn victims(truth: &Truth) -> impl Iterator<Item = &ThreadTruth> {
    truth.threads.iter().filter(|thread| thread.role == "victim")
}

#[test]
fn the_gil_has_waiters_and_holders() {
    let _live = live();
    for python in Python::all_and_musl() {
        let (report, truth) = trace("why", &python, "gil", 0.5);
        let finding = first_finding(&report, "gil", &python);
        assert_eq!(finding["lock"], "GIL");
        for thread in victims(&truth) {
            let waited = &party(&finding["victims"], &thread.name, "crunch_numbers")["wait_ns"];
            assert_close(&python.name, waited, thread.blocked_ns, 0.1);
            let held = &party(&finding["culprits"], &thread.name, "crunch_numbers")["share"];
            assert_within(&python.name, held, 0.5, 0.1);
        }
    }
}

#[test]
fn each_turn_at_the_gil_is_one_wait() {
    let _live = live();
    for python in [Python::system(), Python::on_musl()] {
        let workload = start_workload(&mut python.running("planted.py", "gil", 30));
        let report = peeka("locks --idle -d 0.5").pid(workload.pid()).json();
        let (gil, others) = report["locks"].as_array().unwrap().split_first().unwrap();
        // musl unlinks a waiter before it wakes it. A wait that begins just then has no tie to the GIL.
        let may_be_untied = if python.name == "musl" { 0.01 } else { 0.0 };
        let waited = |lock: &Value| lock["wait_ns"].as_f64().unwrap();
        assert!(others.iter().all(|lock| lock["idle"] == true), "{report:#}");
        assert!(
            others.iter().map(waited).sum::<f64>() <= may_be_untied * waited(gil),
            "{report:#}"
        );
        assert_eq!(gil["name"], "GIL");
        // A turn lasts at least 5 ms, and takes a waiter two or three system calls.
        assert_between("waits", &gil["waits"], 50, 110);
    }
}

#[test]
fn a_hog_of_the_gil_is_named_and_timeouts_are_one_wait() {
    let _live = live();
    let pythons = Python::all();
    for python in [&pythons[0], &pythons[pythons.len() - 1]] {
        let (report, truth) = trace("locks", python, "hog", 0.6);
        let gil = &report["locks"][0];
        assert_eq!((&gil["name"], &gil["kind"]), (&"GIL".into(), &"gil".into()), "{report:#}");
        assert_between(
            "its share",
            &party(&gil["holders"], "pl-hog", "sum_everything")["share"],
            0.9,
            1,
        );
        // A victim's own lateness is no measure: it may lose the GIL again before it reads the time.
        let turns = &truth.thread("pl-hog").hold;
        let turn = turns.total_ns / turns.n;
        assert_between("the hog's mean turn", turn, 20_000_000, u64::MAX);
        assert_between(
            "the longest wait",
            &gil["max_ns"],
            turn * 3 / 4,
            truth.end_ns - truth.start_ns,
        );
    }
}

#[test]
fn a_convoy_names_its_holder() {
    let _live = live();
    for python in Python::all_and_musl() {
        let (report, truth) = trace("why", &python, "lock", 0.4);
        let finding = first_finding(&report, "lock", &python);
        assert!(finding["lock"].as_str().unwrap().ends_with(" in read_balance"), "{finding:#}");
        let is_told_apart = finding["summary"].as_str().unwrap().contains("(Python lock)");
        assert!(is_told_apart || python.name == "system", "{finding:#}");
        let share = &party(&finding["culprits"], "pl-holder", "slow_flush_under_lock")["share"];
        assert_between(&python.name, share, 0.9, 1);
        for thread in victims(&truth) {
            let waited = &party(&finding["victims"], &thread.name, "read_balance")["wait_ns"];
            assert_close(&python.name, waited, thread.wait.total_ns, 0.1);
        }
    }
}

#[test]
fn idle_pools_queues_and_joins_are_no_finding() {
    let _live = live();
    let pythons = Python::all_and_musl();
    let start = |python: &Python| start_held(&mut python.running("planted.py", "idle", 0.5));
    let mut workloads: Vec<_> = pythons.iter().map(start).collect();
    let tracer =
        workloads.iter().fold(peeka("locks --idle --json -d 60"), |p, w| p.pid(w.pid())).start();
    workloads.iter_mut().for_each(Process::release);
    workloads.into_iter().for_each(|workload| _ = workload.wait().success());
    let report = tracer.stop().json();
    let long = report["locks"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|lock| lock["wait_ns"].as_u64() > Some(200_000_000));
    let (idle, contended): (Vec<_>, Vec<_>) = long.partition(|lock| lock["idle"] == true);
    assert!(idle.len() >= 2 * pythons.len() && contended.is_empty(), "{contended:#?}");
}

#[track_caller]
fn assert_pauses(report: &Value, truth: &Truth, python: &Python) {
    let finding = first_finding(report, "gc", python);
    let (pauses, own) = (&finding["pauses"], &truth.facts["pauses"]);
    assert_eq!(pauses["count"], own["n"], "{finding:#}");
    assert_eq!(pauses["generations"][0]["generation"], 2, "{finding:#}");
    for figure in ["total_ns", "max_ns"] {
        assert_close(&format!("{figure} on {}", python.name), &pauses[figure], &own[figure], 0.1);
    }
    party(&finding["culprits"], "pl-collector", "collect_garbage");
    let stalled = &party(&finding["victims"], "pl-heartbeat", "heartbeat")["wait_ns"];
    // Between its tries for the GIL it may wait for a CPU, which is no part of a stall.
    let (paused, queued) =
        (own["total_ns"].as_f64().unwrap(), truth.thread("pl-heartbeat").runq_ns);
    assert_between("the stalls", stalled, 0.9 * paused - queued as f64, 1.1 * paused);
    assert!(report["findings"].as_array().unwrap().iter().all(|other| other["kind"] != "gil"));
}

/// The system's interpreter has the static probes, and the others a symbol.
#[test]
fn collector_pauses() {
    let _live = live();
    for python in Python::all_and_musl() {
        let (report, truth) = trace("why", &python, "gc", 0.3);
        assert_pauses(&report, &truth, &python);
    }
}

#[test]
fn a_recording_keeps_the_pauses() {
    let _live = live();
    let (directory, python) = (scratch(), Python::system());
    let recording = directory.path().join("gc.data");
    let (report, truth) = undisturbed(|| {
        let mut workload = start_held(&mut python.running("planted.py", "gc", 0.3));
        let recorder = peeka("sched record -g -o").arg(&recording).pid(workload.pid()).start();
        workload.release();
        let truth = workload.wait().truth();
        recorder.stop().success();
        (peeka("why -i").arg(&recording).json(), truth)
    });
    assert_pauses(&report, &truth, &python);
}

#[test]
fn a_collector_that_cannot_be_probed_is_said_to_be_missing() {
    let _live = live();
    let directory = scratch();
    let program = directory.path().join("python3");
    let mut strip = Command::new("objcopy");
    run(strip
        .args([
            "--strip-all",
            "-R",
            ".note.stapsdt",
            "-R",
            ".note.gnu.build-id",
            "-R",
            ".gnu_debuglink",
        ])
        .arg(Python::system().program)
        .arg(&program))
    .success();
    let (report, _) = trace("why", &Python { program, ..Python::system() }, "gc", 0.3);
    let notices = report["capture"]["notices"].to_string();
    assert!(notices.contains("neither the gc__start probe"), "{notices}");
    party(&report["findings"][0]["culprits"], "pl-collector", "collect_garbage");
}
