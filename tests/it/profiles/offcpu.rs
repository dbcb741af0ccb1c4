//! The flags of `offcpu`, and `timehist -g`.

use serde_json::Value;

use super::{function, record, rows};
use crate::support::*;

fn frames(report: &Value) -> Vec<&str> {
    let stacks = rows(report, "stacks").iter().flat_map(|row| rows(row, "stack"));
    stacks.map(|name| name.as_str().unwrap()).collect()
}

#[test]
fn state_d_lists_a_vfork_parent_and_no_sleep() {
    let _live = live();
    let mut workload = planted_held("fsync", 0.5);
    let tracer = peeka("offcpu --state D --by function --json").pid(workload.pid()).start();
    workload.release();
    let (truth, report) = (workload.wait().truth(), tracer.wait().json());

    let vfork = &function(&report, "spawn_slow_child")["cum_ns"];
    assert_close("time in vfork", vfork, truth.thread("pl-vforker").wait.total_ns, 0.2);
    let vforker = rows(&report, "threads").iter().find(|thread| thread["comm"] == "pl-vforker");
    assert_close("its D time without I/O", &vforker.unwrap()["uninterruptible_ns"], vfork, 0.1);
    assert!(report["sleep_ns"] == 0 && report["runnable_ns"] == 0, "{report}");
    assert!(!frames(&report).contains(&"nap"), "{report}");
}

#[test]
fn state_d_takes_no_idle_worker_from_a_trace_without_stacks() {
    let switch = |time: &str, (prev, prev_pid, state), (next, next_pid)| {
        format!(
            "{prev} {prev_pid} [000] {time}: sched:sched_switch: prev_comm={prev} \
             prev_pid={prev_pid} prev_prio=120 prev_state={state} ==> next_comm={next} \
             next_pid={next_pid} next_prio=120\n"
        )
    };
    let trace = [
        switch("1.000000", ("kworker/0:1", 9, "I"), ("make", 20)),
        switch("1.100000", ("make", 20, "D"), ("cc", 21)),
        switch("1.400000", ("cc", 21, "R"), ("kworker/0:1", 9)),
    ];
    let report = peeka("offcpu --state D --json -i -").run_with_stdin(trace.concat()).json();
    let [make] = rows(&report, "stacks") else { panic!("{report}") };
    assert!(make["comm"] == "make" && make["total_ns"] == 300_000_000, "{make}");
    assert_eq!(frames(&report), ["[no stack]"]);
    assert!(report["capture"]["notices"].to_string().contains("Stacks are not in this capture"));
}

#[test]
fn a_recording_gives_every_view_of_its_waits() {
    let _live = live();
    let directory = scratch();
    let file = record(planted_held("convoy", 0.5), directory.path());
    let offcpu = |flags: &str| peeka("offcpu -i").arg(&file).args(flags.split_whitespace());

    let text = offcpu("").text();
    assert!(text.contains("pthread_mutex_lock < read_balance < handle_request"), "{text}");
    assert!(text.lines().count() <= 30, "{text}");
    assert!(offcpu("--top 1").text().contains("more stacks (raise --top)"));
    assert!(offcpu("--full-stacks").text().contains("planted/locks.c:"));
    assert!(offcpu("--by function").text().contains("flat   flat%    sum%       cum    cum%"));

    let [both, user, kernel] = ["", "--user-only", "--kernel-only"].map(|only| offcpu(only).json());
    let has = |report| ["read_balance", "do_nanosleep"].map(|name| frames(report).contains(&name));
    assert_eq!([&both, &user, &kernel].map(has), [[true, true], [true, false], [false, true]]);
    assert!(user["total_ns"] == both["total_ns"] && kernel["total_ns"] == both["total_ns"]);

    let holder = offcpu("--comm pl-holder --min-block 15ms").json();
    assert!(frames(&holder).contains(&"slow_flush_under_lock"), "{holder}");
    assert!(!frames(&holder).contains(&"handle_request"), "{holder}");
}

#[test]
fn timehist_shows_where_a_live_thread_waited() {
    let _live = live();
    // A slice whose switch the host has hidden has no wait, and so no stack.
    let (_, text) = undisturbed(|| {
        let mut workload = planted_held("sleeper", 0.2);
        let [timehist, lat] = ["sched timehist -g --max-stack 3", "sched lat --json"]
            .map(|command| peeka(command).pid(workload.pid()).start());
        workload.release();
        workload.wait().success();
        (lat.wait().json(), timehist.wait().text())
    });
    let is_sleep = |row: &&str| row.ends_with("[do_nanosleep] nanosleep <- nap <- sleep_ten_ms");
    let sleeps = text.lines().filter(is_sleep);
    assert!((20..=22).contains(&sleeps.count()), "{text}");
}

/// The capture ends within a sleep, whose stack is read in another way than those before it.
#[test]
fn the_wait_that_is_under_way_at_the_end_has_the_frames_of_the_others() {
    let _live = live();
    let workload = planted("sleeper", 10.0);
    let report = peeka("offcpu -d 0.3").pid(workload.pid()).json();
    let stacks = rows(&report, "stacks").iter().map(|row| row["stack"].to_string());
    let sleeps: Vec<_> = stacks
        .filter(|stack| stack.contains("sleep_ten_ms") && stack.contains("hrtimer_nanosleep"))
        .collect();
    assert!(!sleeps.is_empty(), "{report}");
    assert!(sleeps.iter().all(|stack| stack.contains("do_nanosleep")), "{sleeps:#?}");
}

#[test]
fn thresholds_that_leave_nothing_are_refused() {
    let error = peeka("offcpu --min-block 1s --max-block 10ms").run().error(2);
    assert!(error.contains("--min-block is above --max-block"), "{error}");
}
