//! `sched lat`, `timehist` and `hist` against the kernel's own counters.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde_json::Value;

use crate::support::*;

const LAT: &str = "sched lat --per-thread --json -d 100";
/// A thread reads its counters and then exits, which takes a few more switches.
const SWITCHES_TO_EXIT: u64 = 4;

fn trace_planted(scenario: &str, seconds: f64) -> (Value, Truth) {
    let (report, truth) = undisturbed(|| {
        let mut workload = planted_held(scenario, seconds);
        let tracer = peeka(LAT).pid(workload.pid()).start();
        workload.release();
        let truth = workload.wait().truth();
        (tracer.stop().json(), truth)
    });

    let unknown = unknown_slices(&report, truth.threads.iter().map(|thread| thread.slices).sum());
    for thread in &truth.threads {
        let task = task(&report, thread.tid);
        assert_eq!(task["comm"], thread.name);
        for (key, count) in [("voluntary", thread.voluntary), ("involuntary", thread.involuntary)] {
            let (what, least) =
                (format!("{key} of {}", thread.name), count.saturating_sub(unknown));
            assert_between(&what, &task[key], least, count + SWITCHES_TO_EXIT);
        }
    }
    (report, truth)
}

/// The agreement with schedstat that docs/definitions.md promises on a busy CPU.
#[track_caller]
fn assert_agrees(what: &str, actual: &Value, schedstat_ns: u64, switches: u64) {
    assert_within(what, actual, schedstat_ns, schedstat_ns / 20 + 5_000 * switches);
}

#[test]
fn a_sleeper_has_its_sleeps_counted_and_timed() {
    let _live = live();
    let (report, truth) = trace_planted("sleeper", 0.5);
    let sleeper = truth.thread("pl-sleeper");
    assert_close("wait", &task(&report, sleeper.tid)["wait_ns"], sleeper.sleep.total_ns, 0.1);
}

#[test]
fn run_and_delay_beside_hogs_agree_with_schedstat() {
    let _live = live();
    let (report, truth) = trace_planted("noisy", 1.0);
    for thread in &truth.threads {
        let task = task(&report, thread.tid);
        assert_agrees("run", &task["run_ns"], thread.run_ns, thread.slices);
        assert_agrees("delay", &task["delay"]["total_ns"], thread.runq_ns, thread.slices);
    }
}

#[test]
fn the_delay_of_a_starved_lock_holder_agrees_with_schedstat() {
    let _live = live();
    let (report, truth) = trace_planted("inversion", 1.0);
    let (low, hog) = (truth.thread("pl-low"), truth.thread("pl-medium"));
    assert_agrees("delay", &task(&report, low.tid)["delay"]["total_ns"], low.runq_ns, low.slices);
    assert_agrees("run", &task(&report, hog.tid)["run_ns"], hog.run_ns, hog.slices);
}

#[test]
fn stress_ng_mutex_matches_the_kernel() {
    let _live = live();
    require_tool("stress-ng");
    let mut command = Command::new("stress-ng");
    command.args(["--mutex", "1", "--timeout", "20"]).current_dir(env!("CARGO_TARGET_TMPDIR"));
    let mut stress = Process::spawn(command.process_group(0));
    let threads = |pid: &u32| fs::read_dir(format!("/proc/{pid}/task")).map_or(0, Iterator::count);
    stress.wait_until("a worker", |stress| stress.descendants().first().map(threads) > Some(2));
    let worker = stress.descendants()[0];

    // Stopped, it holds still while its counters are read.
    let signal = |signal| killpg(Pid::from_raw(stress.pid().cast_signed()), signal).unwrap();
    let (report, kernel) = undisturbed(|| {
        signal(Signal::SIGSTOP);
        let before = Snapshot::at_rest(worker);
        let tracer = peeka(LAT).pid(worker).start();
        signal(Signal::SIGCONT);
        sleep(Duration::from_millis(500));
        signal(Signal::SIGSTOP);
        let kernel = Snapshot::at_rest(worker).since(&before);
        let report = tracer.stop().json();
        signal(Signal::SIGCONT);
        (report, kernel)
    });

    assert!(kernel.switches() > 500, "{kernel:?}");
    kernel.assert_switches_match(&report);
    let run: u64 = tasks(&report).iter().map(|task| task["run_ns"].as_u64().unwrap()).sum();
    let schedstat = kernel.0.values().map(|thread| thread.run_ns).sum();
    assert_agrees("run", &run.into(), schedstat, kernel.switches());
}

#[test]
fn leaving_idle_is_not_a_preemption() {
    let _live = live();
    let mut naps = pattern("naps");
    let tracer = peeka(LAT).pid(naps.pid()).start();
    let kernel = play(&mut naps);
    assert!(kernel.switches() > 900, "{kernel:?}");
    kernel.assert_switches_match(&tracer.stop().json());
}

#[test]
fn the_idle_task_never_waits_and_no_time_exceeds_the_capture() {
    let _live = live();
    let mut naps = pattern("naps");
    let tracer = peeka(LAT).start();
    let kernel = play(&mut naps);
    let report = tracer.stop().json();

    assert!(tasks(&report).iter().all(|task| task["tid"] != 0));
    let edge = |key: &str| report["capture"][key].as_u64().unwrap();
    let length = edge("end_ns") - edge("start_ns");
    for tid in kernel.tids_named("pt-nap") {
        let (task, delay) = (task(&report, tid), &task(&report, tid)["delay"]);
        assert_between("run", &task["run_ns"], 1, length);
        assert_between("wait", &task["wait_ns"], 50_000_000, length);
        assert_between("delay", &delay["total_ns"], &delay["max_ns"], length);
        assert_between("p99", &delay["p99_ns"], &delay["p50_ns"], &delay["max_ns"]);
        assert_between("worst", &delay["max_start_ns"], edge("start_ns"), &delay["max_end_ns"]);
    }
}

#[test]
fn a_wakeup_does_not_stay_armed_into_the_next_burst() {
    let _live = live();
    let mut bursts = pattern("bursts");
    let start = |ready| peeka(LAT).args(["--ready", ready]).pid(bursts.pid()).start();
    let tracers = ["wakeup", "waking"].map(start);
    let kernel = play(&mut bursts);
    for report in tracers.map(|tracer| tracer.stop().json()) {
        kernel.assert_switches_match(&report);
        for name in ["pt-ping", "pt-pong"] {
            let task = task(&report, kernel.tids_named(name)[0]);
            assert_between("longest delay", &task["delay"]["max_ns"], 1, 250_000_000);
        }
    }
}

#[test]
fn a_thread_that_stirs_as_the_capture_starts_lacks_no_event() {
    let _live = live();
    let flicker = start_workload(Command::new(build("patterns.c")).arg("flicker"));
    let offcpu = peeka("offcpu -d 0.005").pid(flicker.pid());
    let damaged = (0..40).filter(|_| offcpu.clone().json()["capture"]["unknown_slices"] != 0);
    // A host hides a switch from one such capture in a hundred. A stale listing spoils one in four.
    assert_between("damaged captures", damaged.count(), 0, 5);
}

#[test]
fn timehist_has_one_row_for_each_switch_in_time_order() {
    let _live = live();
    let mut naps = pattern("naps");
    let tracer = peeka("sched timehist --json").pid(naps.pid()).start();
    let kernel = play(&mut naps);
    let mut rows = tracer.stop().json_lines();
    let capture = rows.pop().unwrap();

    assert_eq!((&capture["type"], &capture["lost_events"]), (&"capture".into(), &0.into()));
    let unknown = capture["unknown_slices"].as_u64().unwrap();
    assert_between("rows", rows.len(), kernel.switches() - unknown, kernel.switches());
    assert!(rows.is_sorted_by_key(|row| row["time_ns"].as_u64().unwrap()));
    for tid in kernel.tids_named("pt-nap") {
        let own: Vec<_> = rows.iter().filter(|row| row["tid"] == tid).collect();
        assert!(own[0]["wait_ns"].is_null(), "a new thread's wait is unknown: {}", own[0]);
        for (before, row) in own.iter().zip(&own[1..]) {
            let time = |key: &str| row[key].as_u64();
            if let (Some(wait), Some(run)) = (time("wait_ns"), time("run_ns")) {
                assert_eq!(before["time_ns"], time("time_ns").unwrap() - run - wait);
                assert!(time("delay_ns") <= Some(wait), "{row}");
            }
        }
    }
}
