//! What `why` makes of a JVM's pauses and pools.

use std::fs;

use serde_json::Value;

use super::{COLLECTORS, comms, items, notices};
use crate::support::*;

fn finding<'a>(report: &'a Value, kind: &str) -> &'a Value {
    let found = items(&report["findings"]).iter().find(|finding| finding["kind"] == kind);
    found.unwrap_or_else(|| panic!("no {kind} in {report:#}"))
}

/// The milliseconds of each line such as `Pause Young (Normal) 24M->9M(64M) 12.345ms`.
fn logged_pauses(log: &str) -> Vec<f64> {
    let pauses = log.lines().filter(|line| line.contains(" Pause "));
    pauses.filter_map(|line| line.rsplit(' ').next()?.strip_suffix("ms")?.parse().ok()).collect()
}

#[test]
fn pauses_add_up_to_what_the_jvm_logs() {
    let _live = live();
    for jdk in Jdk::all() {
        // The pauses of ZGC are too short to make a finding.
        for collector in COLLECTORS.into_iter().filter(|name| !name.contains("ZGC")) {
            let directory = scratch();
            let log = directory.path().join("gc.log");
            let logging = format!("-Xlog:gc:file={}", log.display());
            let options = [collector, "-Xms512m", "-Xmx512m", "-Xmn64m", &logging];
            let mut workload = start_workload(&mut jdk.running("Waits", &options, &[]));
            let why = peeka("why --json -d 60").pid(workload.pid()).start();
            workload.send("churn\n");
            workload.wait_for_line("done");
            // A concurrent cycle may still have pauses to come.
            workload.send("gc\n");
            workload.wait_for_line("done gc");
            let report = why.stop().json();
            workload.wait();

            let logged = logged_pauses(&fs::read_to_string(log).unwrap());
            let gc = finding(&report, "gc");
            let causes = items(&gc["pauses"]["causes"]).iter();
            let collections = causes.filter(|cause| cause["is_collection"] == true);
            let sum = |key: &str| -> f64 {
                collections.clone().map(|cause| cause[key].as_f64().unwrap()).sum()
            };
            let context = format!("{collector} on {jdk:?}: {logged:?} and {:#}", gc["pauses"]);
            assert_close(&context, sum("total_ns") / 1e6, logged.iter().sum::<f64>(), 0.05);
            assert_within(&context, sum("count"), logged.len(), 0);
            assert_eq!(comms(&gc["victims"]).iter().filter(|&&comm| comm == "main").count(), 1);
        }
    }
}

#[test]
fn a_thread_that_is_slow_to_reach_a_safepoint_is_named() {
    let _live = live();
    for jdk in Jdk::all() {
        let workload =
            start_workload(&mut jdk.running("Waits", &["-XX:+UseSerialGC"], &["safepoints"]));
        let report = peeka("why -d 1.5").pid(workload.pid()).json();
        let gc = finding(&report, "gc");
        assert_eq!(comms(&gc["culprits"]), ["cruncher"], "{gc:#}");
        // The dumper rests for 20 ms after each pause of some 100 ms.
        assert_between("the time in pauses", &gc["pauses"]["total_ns"], 0.75e9, 1.7e9);
        assert_close(
            "the time to stop",
            &gc["pauses"]["time_to_stop"]["total_ns"],
            &gc["pauses"]["total_ns"],
            0.2,
        );
        assert!(items(&gc["pauses"]["causes"]).iter().any(|cause| cause["name"] == "ThreadDump"));
    }
}

#[test]
fn a_full_queue_is_a_pool_and_parked_workers_are_idle() {
    let _live = live();
    for jdk in Jdk::all() {
        let why = |scenarios: &[&str]| {
            let workload = start_workload(&mut jdk.running("Waits", &[], scenarios));
            peeka("why -d 1").pid(workload.pid()).json()
        };
        let idle = why(&["idle", "serve"]);
        assert_eq!(idle["findings"], Value::Array(Vec::new()), "{jdk:?}");
        assert_eq!(notices(&idle["capture"]), [""; 0]);
        assert_mentions(
            &finding(&why(&["queue"]), "pool").to_string(),
            &["Waits.enqueue", "Waits.consumeSlowly"],
        );
    }
}

#[test]
fn what_cannot_be_seen_has_a_notice() {
    let _live = live();
    for jdk in Jdk::all() {
        let has_virtual_threads =
            run(jdk.tool("javap").arg("java.lang.Thread")).text().contains("ofVirtual");
        let scenario = if has_virtual_threads { "virtual" } else { "idle" };
        let workload =
            start_workload(&mut jdk.running("Waits", &["-XX:-UsePerfData"], &[scenario]));
        let report = peeka("why -d 0.2").pid(workload.pid()).json();
        let notices = report["capture"]["notices"].to_string();
        assert_mentions(&notices, &["Garbage collections are not seen", "-XX:-UsePerfData"]);
        assert_eq!(notices.contains("Virtual threads"), has_virtual_threads, "{notices}");
    }
}
