//! Every command, on a planted workload.

use std::fs;
use std::process::Command;

use procfs::KernelVersion;
use serde_json::Value;

use super::{assert_waits_in, notices, stacks_of};
use crate::support::*;

#[test]
#[ignore = "for guest kernels"]
fn a_recording_of_the_whole_machine_feeds_every_report() {
    let _guest = guest();
    let directory = scratch();
    let file = directory.path().join("peeka.data");
    // Its threads' births and exits can cost an emulated CPU as much as two seconds of the lock.
    let mut convoy = planted_held("convoy", 6.0);
    let recorder = peeka("sched record -g -o").arg(&file).start();
    convoy.release();
    let truth = convoy.wait().truth();
    recorder.stop().success();
    let from_file = |command: &str| peeka(command).arg("--input").arg(&file);

    let (lat, holder) = (from_file("sched lat --per-thread").json(), truth.thread("pl-holder"));
    assert_eq!([&lat["capture"]["lost_events"], &lat["capture"]["unknown_slices"]], [0, 0]);
    assert_within("sleeps", &task(&lat, holder.tid)["voluntary"], holder.voluntary + 2, 2);
    for command in ["sched timehist -w", "sched hist --by thread", "sched script", "sched map"] {
        assert_mentions(&from_file(command).text(), &["pl-holder"]);
    }
    let trace = directory.path().join("trace.pftrace");
    from_file("export").arg("-o").arg(&trace).run().success();
    assert_mentions(&String::from_utf8_lossy(&fs::read(trace).unwrap()), &["pl-holder"]);

    let waits = from_file("offcpu").json();
    assert_waits_in(&waits, "pl-holder", &["nanosleep", "slow_flush_under_lock < commit_batch"]);
    assert_waits_in(&waits, "kthreadd", &["kthreadd < ret_from_fork"]);
    assert!(!stacks_of(&waits, "init").is_empty(), "{waits}");

    let page = directory.path().join("report.html");
    from_file("why").pid(truth.pid).arg("-o").arg(&page).run().success();
    assert_mentions(&fs::read_to_string(page).unwrap(), &["<mark>LOCK", "slow_flush_under_lock"]);

    let lock = &from_file("locks").pid(truth.pid).json()["locks"][0];
    assert_eq!([&lock["name"], &lock["holders"][0]["comm"]], ["g_account_lock", "pl-holder"]);
    let finding = &from_file("why").pid(truth.pid).json()["findings"][0];
    assert_eq!([&finding["kind"], &finding["culprits"][0]["comm"]], ["lock", "pl-holder"]);
}

#[test]
#[ignore = "for guest kernels"]
fn locks_finds_a_deadlock_that_began_before_it() {
    let _guest = guest();
    let deadlock = planted("deadlock", 120.0);
    let report = peeka("locks -d 0.5").pid(deadlock.pid()).json();
    let cycle = ["pl-dead-LR", "pl-dead-RL", "g_lock_left", "g_lock_right"];
    assert_mentions(&report["deadlocks"][0].to_string(), &cycle);
    assert_mentions(&report["locks"].to_string(), &["transfer_left_to_right"]);
}

fn is_before(major: u8, minor: u8) -> bool {
    KernelVersion::current().unwrap() < KernelVersion::new(major, minor, 0)
}

#[test]
#[ignore = "for guest kernels"]
fn hist_by_cpu_counts_every_slice() {
    let _guest = guest();
    let mut workers = pattern("workers");
    let tracer = peeka("sched hist --of run --by cpu --json -d 100").pid(workers.pid()).start();
    let kernel = play(&mut workers);
    let report = tracer.stop().json();
    let of_cpus = report["histograms"].as_array().unwrap().iter();
    let slices: u64 = of_cpus.map(|cpu| cpu["count"].as_u64().unwrap()).sum();
    assert_eq!(slices, kernel.switches(), "{report}");
}

#[test]
#[ignore = "for guest kernels"]
fn the_flight_recorder_saves_a_spike_that_why_explains() {
    let _guest = guest();
    let (directory, noisy) = (scratch(), planted("noisy", 300.0));
    let recorder = peeka("sched record --last 1s --trigger-delay 3ms --max-files 1 -o");
    recorder.arg(directory.path().join("spike")).pid(noisy.pid()).run().success();
    let why = peeka("why --worst 1 -i").arg(directory.path().join("spike.1")).text();
    assert_mentions(&why, &["for a CPU", "pl-hog"]);
}

#[test]
#[ignore = "for guest kernels"]
fn pythons_collector_is_named_with_its_caller_and_its_victim() {
    let _guest = guest();
    let mut python = start_held(&mut Python::system().running("planted.py", "gc", 3));
    let tracer = peeka("why --json -d 100").pid(python.pid()).start();
    python.release();
    let truth = python.wait().truth();
    let report = tracer.stop().json();
    // Emulated CPUs on a slow host may truly cost more. On a real one, `python::` checks the rank.
    let mut findings = report["findings"].as_array().unwrap().iter();
    let finding = findings.find(|finding| finding["kind"] != "cpu").unwrap_or(&Value::Null);
    assert_eq!(finding["kind"], "gc", "{report}");
    assert_eq!(finding["pauses"]["count"], truth.facts["pauses"]["n"], "{report}");
    assert_mentions(&finding["culprits"].to_string(), &["pl-collector", "collect_garbage"]);
    assert_mentions(&finding["victims"].to_string(), &["pl-heartbeat", "\"heartbeat\""]);
}

#[test]
#[ignore = "for guest kernels"]
fn the_terminal_ui_shows_the_busy_function_and_quits() {
    let _guest = guest();
    let busy = planted("cpusplit", 300.0);
    let top = format!("stty rows 24 cols 80; {} top -p {}", peeka_path().display(), busy.pid());
    let mut terminal = Process::spawn(Command::new("script").args(["-qec", &top, "/dev/null"]));
    terminal.wait_until("a function", |terminal| terminal.stdout().contains("split_D"));
    terminal.send("q");
    terminal.wait().success();
}

#[test]
#[ignore = "for guest kernels"]
fn top_and_stat_watch_a_busy_process() {
    let _guest = guest();
    let busy = planted("cpusplit", 60.0);
    peeka("attach").arg(busy.pid().to_string()).run().success();
    let snapshot = peeka("top -d 1.5").json_lines().pop().unwrap();
    assert_mentions(&peeka("detach").text(), &["Detached"]);
    assert_eq!(snapshot["functions"][0]["name"], "split_D", "{snapshot}");

    assert_mentions(&peeka("events").text(), &["task-clock"]);
    let report = peeka("stat -d 0.2 -e task-clock").pid(busy.pid()).json();
    assert_between("CPU time", &report["counts"][0]["count"], 20e6, 2e9);
    assert_eq!(notices(&report).contains("child processes"), is_before(5, 13), "{report}");
}

#[test]
#[ignore = "for guest kernels"]
fn a_quota_is_told_from_a_busy_cpu() {
    let _guest = guest();
    let mut workload = planted_held("throttle", 1.5);
    // The main thread shares the quota, and cpu.stat adds up the throttling of each CPU.
    pin(workload.pid(), 0);
    let tracer = peeka("why --json -d 100").pid(workload.pid()).start();
    workload.release();
    let truth = workload.wait().truth();
    let report = tracer.stop().json();
    let threads = report["threads"].as_array().unwrap();
    let victim = threads.iter().find(|thread| thread["comm"] == "pl-throttled").unwrap();
    let throttled = &victim["throttled_ns"];
    assert_eq!(report["findings"][0]["kind"], "quota", "{report}");
    assert_close("throttled time", throttled, &truth.facts["throttled_ns"], 0.1);
}

#[test]
#[ignore = "for guest kernels"]
fn an_interrupt_is_not_taken_for_the_hog_that_it_interrupts() {
    let _guest = guest();
    let by_timer = planted("noisy", 120.0);
    let by_own_cpu = start_workload(&mut Command::new(build("interrupted.c")));
    let timehist = peeka("sched timehist --wakeups -d 2");
    let rows = timehist.pid(by_timer.pid()).pid(by_own_cpu.pid()).text();
    for (woken, hog) in [("pl-periodic", "pl-hog"), ("sample-reader", "spinner")] {
        let awakened = format!("awakened: {woken}");
        let wakes: Vec<_> = rows.lines().filter(|row| row.contains(&awakened)).collect();
        assert!(wakes.len() >= 5, "{rows}");
        assert!(wakes.iter().all(|row| !row.contains(hog)), "{wakes:#?}");
    }
}

#[test]
#[ignore = "for guest kernels"]
fn the_demo_makes_its_tour() {
    let _guest = guest();
    assert_mentions(&peeka("demo").text(), &["TOTAL", "$ peeka why --pid"]);
}
