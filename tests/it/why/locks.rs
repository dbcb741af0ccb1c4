//! Each kind of lock, with its holder.

use std::path::Path;
use std::process::Command;

use super::*;

/// Ten holds of 100 ms: the report on the lock, checked against the waiter's own clock.
fn held(program: &Path, kind: &str) -> Value {
    let (report, (waited, slow_retries)) = undisturbed(|| {
        let mut workload = start_workload(Command::new(program).arg(kind));
        let locks = peeka("locks --json --children -d 20").pid(workload.pid()).start();
        let slices =
            (kind == "timed").then(|| peeka("sched timehist --json").pid(workload.pid()).start());
        workload.send("\n");
        let waited: u64 = workload.wait().text().trim().parse().unwrap();
        // A retry is due within 1 ms of running, in two slices. A host may stall it for longer.
        let is_slow = |slice: &&Value| {
            slice["comm"] == "waiter"
                && slice["state"] != "X"
                && slice["run_ns"].as_u64() > Some(500_000)
        };
        let slices = slices.map_or(Vec::new(), |slices| slices.stop().json_lines());
        (locks.stop().json(), (waited, slices.iter().filter(is_slow).count()))
    });
    let lock = &report["locks"][0];
    assert_between(&format!("the waits in {report:#}"), &lock["waits"], 10, 10 + slow_retries);
    assert_close(kind, &lock["wait_ns"], waited, 0.1);
    assert_close("p50", &lock["p50_ns"], 100e6, 0.1);
    assert_eq!(
        [comms(&lock["waiters"]), comms(&lock["holders"])],
        [["waiter"], ["holder"]],
        "{kind}"
    );
    assert_between("the holder's share", &lock["holders"][0]["share"], 0.9, 1);
    assert_in(&lock["waiters"][0], "take");
    assert_in(&lock["holders"][0], "hold_too_long");
    lock.clone()
}

#[test]
fn the_locks_of_every_c_library() {
    let _live = live();
    for libc in Libc::all() {
        for (kind, shown) in
            [("mutex", "mutex"), ("pi", "mutex"), ("reader", "rwlock"), ("writer", "rwlock")]
        {
            let lock = held(&libc.build("held.c"), kind);
            assert_eq!(lock["kind"], shown, "{libc:?}");
            assert!(lock["name"].as_str().unwrap().ends_with(" in take"), "{libc:?}: {lock:#}");
        }
    }
}

#[test]
fn a_file_lock() {
    let _live = live();
    let lock = held(&build("held.c"), "flock");
    assert_eq!([&lock["kind"], &lock["name"]], ["file", "file lock in take"]);
}

#[test]
fn timeouts_in_a_row_are_one_wait_though_preempted() {
    let _live = live();
    assert_eq!(held(&build("held.c"), "timed")["kind"], "mutex");
}

#[test]
fn a_mutex_in_shared_memory() {
    let _live = live();
    let lock = held(&build("held.c"), "shared");
    assert_ne!(lock["waiters"][0]["pid"], lock["holders"][0]["pid"]);
}

#[test]
fn rust_and_cpp_locks() {
    let _live = live();
    require_tool("rustc");
    require_tool("g++");
    for (program, kind, name) in [
        ("held_rust.rs", "mutex", "held_rust::MUTEX"),
        ("held_rust.rs", "rwlock", "held_rust::RWLOCK"),
        ("held_cpp.cpp", "rwlock", "catalogue_lock"),
    ] {
        let lock = held(&build(program), kind);
        assert_eq!([&lock["kind"], &lock["name"]], [kind, name]);
    }
}

#[test]
fn the_thread_that_ends_the_process_is_not_the_holder() {
    let _live = live();
    require_tool("rustc");
    let (report, ()) = undisturbed(|| {
        let mut workload = start_workload(Command::new(build("held_rust.rs")).arg("abandoned"));
        let locks = peeka("locks --json -d 20").pid(workload.pid()).start();
        workload.send("\n");
        workload.wait();
        (locks.stop().json(), ())
    });
    let lock = &report["locks"][0];
    assert_eq!(lock["name"], "held_rust::MUTEX", "{report:#}");
    assert_eq!([comms(&lock["waiters"]), comms(&lock["holders"])], [vec!["waiter"], vec![]]);
}

#[test]
fn the_zoo_is_classified() {
    let _live = live();
    let (report, truth) = mid_run("locks --idle -d 0.3", "zoo");
    let heap = format!("{} in zoo_heap", truth.facts["heap_lock"].as_str().unwrap());
    let owned = [
        ("mutex", "mutex", "z_mutex"),
        ("timed", "mutex", "z_timed"),
        ("recursive", "mutex", "z_recursive"),
        ("pi", "mutex", "z_pi"),
        ("robust", "mutex", "z_robust"),
        ("shared", "mutex", "z_shared"),
        ("heap", "mutex", &heap),
        ("member", "mutex", "z_table+40"),
        ("rdlock", "rwlock", "z_rw_write_held"),
    ];
    let ownerless = [("wrlock", "rwlock", "z_rw_read_held"), ("stdio", "stdio", " in zoo_stdio")];
    let idle = [
        ("cond", "condvar", "z_cond"),
        ("sem", "semaphore", "z_sem"),
        ("join", "join", " in zoo_join"),
        ("barrier", "barrier", "z_barrier"),
    ];
    assert_eq!(items(&report["locks"]).len(), 15);
    for expected @ (thread, kind, name) in owned.iter().chain(&ownerless).chain(&idle) {
        let waits_here = |lock: &&Value| comms(&lock["waiters"]) == [format!("pl-{thread}")];
        let lock = items(&report["locks"]).iter().find(waits_here).unwrap();
        assert!(
            lock["kind"] == *kind && lock["name"].as_str().unwrap().ends_with(name),
            "{lock:#}"
        );
        assert_eq!(lock["idle"], idle.contains(expected), "{lock:#}");
        assert_eq!(
            comms(&lock["holders"]),
            if owned.contains(expected) { vec!["pl-main"] } else { vec![] },
            "{lock:#}"
        );
    }
    assert_eq!(items(&report["deadlocks"]).len(), 0);
}

#[test]
fn a_parked_pool_and_an_uncontended_lock_are_not_contention() {
    let _live = live();
    let (report, truth) = mid_run("locks -d 0.4", "convoy");
    let [lock] = items(&report["locks"]) else { panic!("{report:#}") };
    assert_eq!(
        [&lock["name"], &lock["address"]],
        [&truth.facts["lock"], &truth.facts["lock_addr"]]
    );
}

#[test]
fn kernel_locks_are_listed_on_request() {
    let _live = live();
    let directory = scratch();
    let workload = start_workload(
        Command::new(build("neighbours.c")).args(["journal", "writer"]).current_dir(&directory),
    );
    let report = peeka("locks -d 0.5").pid(workload.pid()).json();
    assert_eq!(items(&report["locks"]).len(), 0, "{report:#}");

    let report = peeka("locks --kernel -d 0.5").pid(workload.pid()).json();
    let lock = &report["locks"][0];
    assert_eq!(lock["kind"], "kernel_mutex", "{report:#}");
    assert!(lock["name"].as_str().unwrap().ends_with("fdget_pos"), "{lock:#}");
    assert_in(&lock["waiters"][0], "append_entries");
    assert_in(&lock["holders"][0], "append_entries");
}

#[test]
fn a_recording_without_stacks_is_refused_with_the_remedy() {
    let _live = live();
    let (directory, workload) = (scratch(), planted("convoy", 20.0));
    let file = directory.path().join("plain.data");
    peeka("sched record -d 0.2 -o").arg(&file).pid(workload.pid()).run().success();
    assert!(peeka("locks -i").arg(&file).run().error(1).contains("sched record -g"));
    assert!(peeka("why -i").arg(&file).text().contains("This file has no locks or stacks"));
}
