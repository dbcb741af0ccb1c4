//! Peeka on a machine that is overloaded, or that switches in storms.

use std::process::Command;
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::*;

/// The priority of a thread at nice 0, as /proc gives it. A lower number wins.
const USUAL_PRIORITY: i64 = 20;

/// Starts twenty busy threads for each CPU.
fn crowd() -> Process {
    start_workload(&mut Command::new(build("crowd.c")))
}

/// The priority of each thread of a process.
fn priorities(pid: u32) -> Vec<i64> {
    let threads = procfs::process::Process::new(pid.cast_signed()).unwrap().tasks().unwrap();
    threads.filter_map(|thread| Some(thread.ok()?.stat().ok()?.priority)).collect()
}

fn is_raised(peeka: &Process) -> bool {
    priorities(peeka.pid()).iter().all(|&priority| priority < USUAL_PRIORITY)
}

fn is_usual(peeka: &Process) -> bool {
    priorities(peeka.pid()).iter().all(|&priority| priority == USUAL_PRIORITY)
}

#[test]
fn in_a_crowd_peeka_wins_the_cpu_and_its_command_does_not() {
    let _live = live();
    let crowd = crowd();
    let mut why = peeka("why --json -- sleep 60").start();
    assert!(is_raised(&why), "{:?}", priorities(why.pid()));
    why.wait_until("its command", |why| !why.descendants().is_empty());
    assert_eq!(priorities(why.descendants()[0]), [USUAL_PRIORITY]);

    drop(crowd);
    why.wait_until("its usual priority", is_usual);
    why.stop().success();
}

#[test]
fn a_priority_stays_if_the_user_chose_it_or_peeka_may_not_raise_it() {
    let _live = live();
    let sleeper = planted("sleeper", 60.0);
    let _crowd = crowd();
    for (wrapper, priority) in [
        ("nice -n -19", USUAL_PRIORITY - 19),
        ("prlimit --nice=0 --rtprio=0 setpriv --bounding-set -sys_nice", USUAL_PRIORITY),
    ] {
        let lat = peeka("sched lat --json -d 60").pid(sleeper.pid());
        let lat = lat.under(wrapper.split(' ')).start();
        assert_eq!(priorities(lat.pid()), [priority]);
        assert_eq!(lat.stop().json()["capture"]["lost_events"], 0);
    }
}

#[test]
fn a_storm_of_switches_on_peekas_own_cpu_raises_it_and_loses_nothing() {
    let _live = live();
    let cpu = allowed_cpus().last().unwrap().to_string();
    let mut ring = ring(8);
    let why = peeka("why --json -d 60").under(["taskset", "-c", &cpu]);
    let mut why = why.pid(ring.pid()).start();
    why.wait_until("its usual priority", is_usual);
    pass_token(&mut ring, 200_000);
    assert!(is_raised(&why), "{:?}", priorities(why.pid()));
    assert_eq!(why.stop().json()["capture"]["lost_events"], 0);
}

#[test]
fn cpus_that_are_only_possible_do_not_shrink_the_rings() {
    let _live = live();
    let directory = scratch();
    let mask = directory.path().join("possible");
    std::fs::write(&mask, "0-511\n").unwrap();
    let pretend = r#"mount --bind "$0" /sys/devices/system/cpu/possible && exec "$@""#;
    let mut ring = ring(2);
    let script = peeka("sched script --json").pid(ring.pid());
    let script = script.under(["unshare", "--mount", "sh", "-c", pretend]).under([&mask]).start();

    // These events take more than 512 KiB, and less than the 1 MiB of the smallest online ring.
    script.signal(Signal::SIGSTOP);
    pass_token(&mut ring, 6_000);
    script.signal(Signal::SIGCONT);
    let lines = script.stop().json_lines();
    assert!(lines.len() > 12_000);
    assert_eq!(lines.last().unwrap()["lost_events"], 0);
}

/// Stops the tracers, and overflows their rings of the last CPU with unrelated switches.
fn stall(tracers: &[&Process]) {
    tracers.iter().for_each(|tracer| tracer.signal(Signal::SIGSTOP));
    pass_token(&mut ring(2), 150_000);
}

/// Returns the culprits of the deadlock, as JSON text.
#[track_caller]
fn assert_deadlock_despite_loss(report: &Value) -> String {
    assert_ne!(report["capture"]["lost_events"], 0, "the stall was too short");
    assert_eq!(report["findings"][0]["kind"], "deadlock", "{report:#}");
    let culprits = report["findings"][0]["culprits"].to_string();
    assert_mentions(&culprits, &["pl-dead-LR", "pl-dead-RL"]);
    culprits
}

#[test]
fn a_deadlock_keeps_its_whole_time_through_a_loss_at_the_end() {
    let _live = live();
    let deadlock = planted("deadlock", 60.0);
    let directory = scratch();
    let file = directory.path().join("app.data");
    let why = peeka("why --json -d 60").pid(deadlock.pid()).start();
    let recorder = peeka("sched record -g -o").arg(&file).pid(deadlock.pid()).start();
    stall(&[&why, &recorder]);
    for tracer in [&why, &recorder] {
        tracer.signal(Signal::SIGTERM);
        tracer.signal(Signal::SIGCONT);
    }
    recorder.wait().success();

    for report in [why.wait().json(), peeka("why -i").arg(&file).pid(deadlock.pid()).json()] {
        let culprits = assert_deadlock_despite_loss(&report);
        assert_mentions(&culprits, &["transfer_left_to_right", "transfer_right_to_left"]);
        let threads = report["threads"].as_array().unwrap();
        let stuck = threads.iter().find(|thread| thread["comm"] == "pl-dead-LR").unwrap();
        assert_eq!(stuck["unknown_ns"], 0, "{report:#}");
    }
}

#[test]
fn a_deadlock_that_begins_in_a_loss_is_found_before_its_process_ends() {
    let _live = live();
    let mut deadlock = planted_held("deadlock", 60.0);
    pin(deadlock.pid(), *allowed_cpus().last().unwrap());
    let why = peeka("why --json -d 60").pid(deadlock.pid()).start();
    stall(&[&why]);
    deadlock.release();
    why.signal(Signal::SIGCONT);
    // Peeka must look at the threads again, and their circle must last to count as a deadlock.
    std::thread::sleep(Duration::from_secs(1));
    deadlock.stop();
    assert_deadlock_despite_loss(&why.wait().json());
}
