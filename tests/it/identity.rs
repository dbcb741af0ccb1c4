//! A tid that changes hands: by reuse, and by exec.

use crate::support::*;

const LAT: &str = "sched lat --per-thread --json -d 100 --children";

#[test]
fn threads_that_share_a_tid_in_turn_keep_their_own_totals() {
    let _live = live();
    let mut lives = pattern("reuse");
    let tracer = peeka(LAT).pid(lives.pid()).start();
    play(&mut lives);
    let report = tracer.stop().json();

    let unknown = unknown_slices(&report, 300);
    for life in 1..=5 {
        let task = task_named(&report, &format!("pt-life-{life}"));
        assert_eq!(task["tid"], task_named(&report, "pt-life-1")["tid"]);
        // A sleep that is over before the thread has left the CPU is no switch.
        let least = (20 * life - 9_u64).saturating_sub(unknown);
        assert_between("sleeps", &task["voluntary"], least, 20 * life + 9);
    }
}

#[test]
fn a_thread_that_calls_exec_goes_on_under_its_leaders_tid() {
    let _live = live();
    let mut process = pattern("exec");
    let tracer = peeka(LAT).pid(process.pid()).start();
    process.send("\n");
    process.wait_for_line("done");
    let kernel = Snapshot::at_rest(process.pid()).switches();
    let report = tracer.stop().json();

    let [leader, reborn] = ["patterns", "pt-reborn"].map(|name| task_named(&report, name));
    let before = tasks(&report).iter().find(|task| task["tid"] != process.pid()).unwrap();
    assert_eq!(tasks(&report).len(), 3);
    assert_eq!([&leader["tid"], &reborn["tid"]], [process.pid(); 2]);
    // The kernel counts both parts of the thread's life as one.
    let ours: u64 = [before, reborn].iter().map(|task| task["switches"].as_u64().unwrap()).sum();
    assert_between("switches", ours, kernel - unknown_slices(&report, kernel), kernel);
}
