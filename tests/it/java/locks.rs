//! Monitors and the locks of `java.util.concurrent`, with their holders.

use serde_json::Value;

use super::{comms, items};
use crate::support::*;

/// With G1, objects then move several times a second.
const HEAPS: [[&str; 2]; 2] = [["-XX:+UseG1GC", "-Xmn8m"], ["-XX:+UseZGC", "-Xmx2g"]];

/// The locks that these threads wait for, other than the JVM's own.
fn locks_of<'a>(report: &'a Value, waiter: &str) -> Vec<&'a Value> {
    let is_javas = |lock: &&Value| lock["kind"] != "mutex";
    let has_waiter = |lock: &&Value| comms(&lock["waiters"]).contains(&waiter);
    items(&report["locks"]).iter().filter(is_javas).filter(has_waiter).collect()
}

#[test]
fn each_lock_is_one_with_its_class_and_its_holder_though_it_moves() {
    let _live = live();
    for jdk in Jdk::all() {
        for options in HEAPS {
            let mut workload = start_workload(&mut jdk.running("Waits", &options, &[]));
            // A wait that is under way at the start may be over before its monitor can be read.
            let locks = peeka("locks --json -d 60").pid(workload.pid()).start();
            workload.send("convoys\n");
            workload.wait_for_line("done");
            std::thread::sleep(std::time::Duration::from_secs(1));
            let report = locks.stop().json();
            for (convoy, kind, name, held_in) in [
                (
                    "savings",
                    "monitor",
                    "Waits$Account in Waits$Account.read",
                    "Waits$Account.audit",
                ),
                (
                    "checking",
                    "monitor",
                    "Waits$Account in Waits$Account.read",
                    "Waits$Account.audit",
                ),
                ("reentrant", "java_lock", "ReentrantLock in Waits.lookUp", "Waits.reload"),
                ("shared", "rwlock", "ReentrantReadWriteLock in Waits.lookUp", "Waits.reload"),
            ] {
                let context = format!("{convoy} with {options:?} on {jdk:?}: {report:#}");
                let [lock] = locks_of(&report, &format!("{convoy}-waiter-0"))[..] else {
                    panic!("not one lock for {context}")
                };
                assert_eq!(lock["kind"], kind, "{context}");
                assert_eq!(lock["name"], name, "{context}");
                assert!(comms(&lock["waiters"]).iter().all(|comm| comm.starts_with(convoy)));
                let holder = &lock["holders"][0];
                assert_eq!(holder["comm"], format!("{convoy}-holder"), "{context}");
                assert_between(&context, &holder["share"], 0.8, 1);
                assert!(items(&holder["stack"]).iter().any(|name| name == held_in), "{context}");
            }
        }
    }
}

#[test]
fn deadlocks_across_both_kinds_are_found_in_a_container_and_from_a_recording() {
    let _live = live();
    for jdk in Jdk::all() {
        let directory = scratch();
        let recording = directory.path().join("java.peeka");
        let java = jdk.running("Waits", &[], &["old", "gc"]);
        let mut container = std::process::Command::new("unshare");
        container.args(["--pid", "--fork", "--kill-child", "--mount-proc"]);
        let mut container = start_workload(container.arg(java.get_program()).args(java.get_args()));
        let record =
            peeka("sched record -g -o").arg(&recording).pid(container.descendants()[0]).start();
        for scenario in ["new", "gc"] {
            container.send(format!("{scenario}\n"));
            container.wait_for_line(&format!("done {scenario}"));
        }
        std::thread::sleep(std::time::Duration::from_millis(300));
        record.stop().success();
        container.wait();

        let report = peeka("why -i").arg(&recording).json();
        let deadlocks =
            items(&report["findings"]).iter().filter(|found| found["kind"] == "deadlock");
        let mut cycles: Vec<_> = deadlocks.map(|found| comms(&found["cycle"]["threads"])).collect();
        cycles.sort();
        let expected = [["new-has-lock", "new-has-monitor"], ["old-has-lock", "old-has-monitor"]];
        assert_eq!(cycles, expected, "{jdk:?}: {report:#}");
    }
}
