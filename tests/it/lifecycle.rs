//! How a capture ends: signals, durations, the target's exit, and a closed pipe.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use nix::sys::signal::Signal;

use crate::support::*;

#[test]
fn a_signal_ends_the_capture_and_the_report_is_whole() {
    let _live = live();
    let workload = planted("convoy", 60.0);
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
        for command in ["sched lat -d 600", "sched hist -d 600", "sched timehist"] {
            let tracer = peeka(command).arg("--json").pid(workload.pid()).start();
            tracer.signal(signal);
            let last = tracer.wait().json_lines().pop().unwrap();
            let capture = last.get("capture").unwrap_or(&last);
            assert!(capture["end_ns"].as_u64() > capture["start_ns"].as_u64(), "{last}");
        }
    }
}

/// Starts a recording of a command that lasts, and returns that command's directory in /proc too.
fn record_a_sleep(recorder: Peeka, file: &Path) -> (Process, PathBuf) {
    let command = ["--", "sh", "-c", "echo $$; exec sleep 60"];
    let mut recorder = recorder.arg("-o").arg(file).args(command).start();
    recorder.wait_until("the command's pid", |recorder| recorder.stdout().ends_with('\n'));
    let command = Path::new("/proc").join(recorder.stdout().trim());
    (recorder, command)
}

#[test]
fn sigusr1_ends_no_recording_and_a_hangup_ends_it_whole_with_its_command() {
    let _live = live();
    let directory = scratch();
    let file = directory.path().join("capture");
    let (mut recorder, command) = record_a_sleep(peeka("sched record"), &file);
    recorder.signal(Signal::SIGUSR1);
    recorder.wait_for_line("peeka: SIGUSR1 saves a file only with --last");
    recorder.signal(Signal::SIGHUP);
    recorder.wait().success();

    assert!(!command.exists(), "the command still runs");
    let report = peeka("sched lat -i").arg(&file).json();
    assert!(!report["capture"]["notices"].to_string().contains("cut short"), "{report}");
}

#[test]
fn under_nohup_a_hangup_ends_nothing() {
    let _live = live();
    let directory = scratch();
    let recorder = peeka("sched record").under(["nohup"]);
    let (mut recorder, command) = record_a_sleep(recorder, &directory.path().join("capture"));
    recorder.signal(Signal::SIGHUP);
    // Only a recorder that goes on answers twice.
    for answers in 1..=2 {
        recorder.signal(Signal::SIGUSR1);
        recorder.wait_until("an answer", |it| it.stderr().matches("SIGUSR1").count() == answers);
    }
    assert!(command.exists());
    recorder.stop().success();
}

#[test]
fn a_duration_sets_the_window() {
    let _live = live();
    let workload = planted("sleeper", 60.0);
    for duration in ["300ms", "0.3"] {
        let report = peeka("sched lat -d").arg(duration).pid(workload.pid()).json();
        let edge = |key: &str| report["capture"][key].as_u64().unwrap();
        assert_between("the window", edge("end_ns") - edge("start_ns"), 3e8, 3e9);
    }
}

#[test]
fn a_stream_ends_when_its_target_exits() {
    let _live = live();
    let mut workload = planted_held("sleeper", 0.1);
    let tracer = peeka("sched timehist --json").pid(workload.pid()).start();
    workload.release();
    let rows = tracer.wait().json_lines();
    let last = rows.iter().rfind(|row| row["comm"] == "pl-sleeper").unwrap();
    assert_eq!(last["state"], "X");
}

#[test]
fn a_failed_command_gives_its_status_and_still_a_report() {
    let _live = live();
    for (script, status) in [("exit 0", 0), ("exit 7", 7), ("kill -KILL $$", 128 + 9)] {
        let outcome = peeka("sched lat --json -- sh -c").arg(script).run().exits_with(status);
        let report = serde_json::from_str(&outcome.stdout).unwrap();
        assert_eq!(tasks(&report)[0]["comm"], "sh");
    }
}

#[test]
fn a_closed_pipe_ends_peeka_quietly() {
    let _live = live();
    let mut workload = planted("convoy", 60.0);
    let mut command = peeka("sched timehist --json").pid(workload.pid()).command();
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut first_row = String::new();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut first_row).unwrap();
    let output = child.wait_with_output().unwrap();

    assert!(first_row.contains("slice"));
    assert!(!workload.has_ended(), "peeka went on until its target ended");
    assert_eq!(
        (output.status.code(), String::from_utf8_lossy(&output.stderr)),
        (Some(0), "".into())
    );
}

#[test]
fn a_real_time_priority_is_peekas_alone() {
    let _live = live();
    let script = "chrt -p $PPID; chrt -p $$";
    let text = peeka("sched lat --realtime -o /dev/null -- sh -c").arg(script).text();
    let policies: Vec<_> =
        text.lines().filter_map(|line| Some(line.split_once("policy: ")?.1)).collect();
    assert_eq!(policies, ["SCHED_FIFO|SCHED_RESET_ON_FORK", "SCHED_OTHER"]);
}

#[test]
fn a_command_gets_the_limits_that_peeka_was_given() {
    let _live = live();
    for report in ["offcpu", "stat"] {
        let traced =
            peeka(report).args(["-o", "/dev/null", "--", "sh", "-c", "ulimit -Sn; ulimit -Sl"]);
        let limited = traced.under(["prlimit", "--nofile=500:1000", "--memlock=65536:"]);
        assert_eq!(limited.text(), "500\n64\n");
    }
}
