//! 100,000 short processes, which on most machines also takes the tids round.

use super::{allocated_mib, count, last_record};
use crate::support::*;

/// With the two threads that create them.
const TASKS: u64 = 100_002;

#[test]
#[ignore = "for make stress"]
fn every_process_of_a_fork_storm_is_reported_or_counted() {
    let _live = live();
    let mut storm = pattern("storm");
    let commands = ["sched lat --json -d 600", "sched timehist --json", "offcpu --json -d 600"];
    let tracers = commands.map(|command| peeka(command).arg("--children").pid(storm.pid()).start());
    play(&mut storm);
    assert_between("MiB allocated by lat", allocated_mib(tracers[0].pid()), 0, 16);
    assert_between("MiB allocated by timehist", allocated_mib(tracers[1].pid()), 0, 48);
    let [lat, timehist, offcpu] = tracers.map(Process::stop);

    let report = lat.json();
    let threads = count(task_named(&report, "pt-short"), "threads");
    assert_eq!(threads + count(&report["capture"], "untracked_tasks"), TASKS);

    let is_exit = |row: &&str| row.contains(r#""state":"Z""#) || row.contains(r#""state":"X""#);
    let exits = timehist.stdout.lines().filter(is_exit).count() as u64;
    let capture = last_record(timehist);
    let missed = count(&capture, "lost_events") + count(&capture, "untracked_tasks");
    assert_between("exits", exits, (TASKS - 2).saturating_sub(missed), TASKS - 2);

    // Each of them waited, if only for its first turn on a CPU.
    let report = offcpu.json();
    let waited = report["threads"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|row| row["comm"] == "pt-short")
        .count();
    let untold = ["untracked_tasks", "unknown_slices"].map(|key| count(&report["capture"], key));
    let least = TASKS.saturating_sub(untold.iter().sum());
    assert_between("threads in offcpu", waited as u64, least, TASKS);
    println!("{threads} threads in lat; {exits} exits in timehist, which missed {missed}");
}
