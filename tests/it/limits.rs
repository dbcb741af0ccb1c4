//! Many threads, many exits and a stalled reader: nothing is lost, or the loss is counted.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::*;

#[test]
fn all_of_12000_threads_are_reported_and_past_the_limit_the_rest_are_counted() {
    let _live = live();
    let mut ring = ring(12_000);
    let lat = peeka("sched lat --per-thread -d 100").pid(ring.pid());
    let roomy = lat.clone().arg("--json").start();
    let cramped = lat.clone().args(["--json", "--max-tasks", "1024"]).start();
    let cramped_text = lat.args(["--max-tasks", "1024"]).start();
    pass_token(&mut ring, 36_000);

    let report = roomy.stop().json();
    assert_eq!(report["capture"]["untracked_tasks"], 0);
    assert_eq!(tasks(&report).iter().filter(|task| task["switches"] != 0).count(), 12_001);

    let report = cramped.stop().json();
    assert_between("tracked", tasks(&report).len(), 1_000, 1_024);
    assert_eq!(report["capture"]["untracked_tasks"], 12_001 - tasks(&report).len());
    assert!(cramped_text.stop().text().contains("tasks untracked"));

    let report = peeka("locks -d 0.05 --max-tasks 1024").pid(ring.pid()).json();
    assert_between("untracked", &report["capture"]["untracked_tasks"], 12_001 - 1_024, 13_000);
}

#[test]
fn short_processes_do_not_crowd_out_later_threads() {
    let _live = live();
    let mut crowd = pattern("crowd");
    // A table far smaller than the crowd, so its slots must be used again.
    let lat = peeka("sched lat --json -d 100 --children --max-tasks 8192");
    let tracer = lat.pid(crowd.pid()).start();
    play(&mut crowd);
    let report = tracer.stop().json();

    let threads = |name| task_named(&report, name)["threads"].as_u64().unwrap();
    assert_eq!(threads("pt-sleeper"), 200);
    assert_eq!(report["capture"]["untracked_tasks"], 30_002 - threads("pt-short"));
}

#[test]
fn a_stalled_stream_counts_its_loss_and_lat_loses_nothing() {
    let _live = live();
    let mut ring = ring(2);
    let before = Snapshot::at_rest(ring.pid());
    let commands =
        ["sched lat --per-thread --json -d 100", "sched timehist --json", "sched timehist"];
    let tracers = commands.map(|command| peeka(command).pid(ring.pid()).start());

    tracers.iter().for_each(|tracer| tracer.signal(Signal::SIGSTOP));
    let stalled = Instant::now();
    for round in 0.. {
        pass_token(&mut ring, 50_000);
        if round >= 3 && stalled.elapsed() > Duration::from_secs(2) {
            break;
        }
    }
    let kernel = Snapshot::at_rest(ring.pid()).since(&before);
    tracers.iter().for_each(|tracer| tracer.signal(Signal::SIGCONT));
    let [lat, json, text] = tracers.map(Process::stop);

    let report = lat.json();
    assert_eq!(report["capture"]["lost_events"], 0);
    kernel.assert_switches_match(&report);

    let json = json.text();
    let capture: Value = serde_json::from_str(json.lines().last().unwrap()).unwrap();
    let rows = json.matches(r#""type":"slice""#).count() as u64;
    let lost = capture["lost_events"].as_u64().unwrap();
    assert!(lost > 0, "the stall was too short to lose anything");
    let least = kernel.switches() - unknown_slices(&report, kernel.switches());
    assert_between("rows and losses", rows + lost, least, kernel.switches());

    let text = text.success();
    assert!(text.stdout.contains("events lost") || text.stderr.contains("events lost"));
}

#[test]
fn stalled_raw_events_and_their_losses_add_up_to_what_another_peeka_saw() {
    let _live = live();
    let mut ring = ring(2);
    let before = Snapshot::at_rest(ring.pid());
    let commands = ["sched record -o -", "sched record -o -", "sched script --json"];
    let tracers = commands.map(|command| peeka(command).pid(ring.pid()).start());
    tracers[1..].iter().for_each(|tracer| tracer.signal(Signal::SIGSTOP));
    pass_token(&mut ring, 120_000);
    let kernel = Snapshot::at_rest(ring.pid()).since(&before).switches();
    tracers.iter().for_each(|tracer| tracer.signal(Signal::SIGCONT));
    let [steady, stalled, script] = tracers.map(Process::stop);

    let tally = |lines: String| {
        let capture: Value = serde_json::from_str(lines.lines().last().unwrap()).unwrap();
        let events = lines.lines().filter(|line| line.contains(r#""tid""#)).count() as u64;
        (events, capture["lost_events"].as_u64().unwrap())
    };
    let [steady, stalled] = [steady, stalled].map(|recorder| {
        let recording = recorder.success().stdout_bytes;
        tally(peeka("sched script --json -i -").run_with_stdin(recording).text())
    });
    assert_between("events", steady.0 + steady.1, 2 * kernel, 4 * kernel);
    for (events, lost) in [stalled, tally(script.text())] {
        assert!(lost > 0, "the stall was too short to lose anything");
        assert_eq!(events + lost, steady.0 + steady.1);
    }
}
